package recovery_test

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/recovery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestRollbackOfAResumedRun(t *testing.T) {
	launched := func(launch string, r pt.Request) pt.Request { r.Launch = launch; return r }
	pt.Run(t, "it undoes a replayed write once, and a later launch makes it anew", undoing, func(t *testing.T, g *pt.Gateway) {
		first := g.Do(launched("1", book(1)))
		g.Do(launched("1", book(2)))
		time.Sleep(time.Second)
		g.Do(launched("2", book(1))).WantReplayOf(first)
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Run: "trip"}}, "undone undone")
		_, err := g.Pipeline().Revocations.Restore(t.Context(), "run", "trip", time.Time{})
		pt.Equal(t, "the error", err, nil)

		g.Do(launched("3", book(1))).WantFresh(200)
		g.Do(launched("3", book(3))).WantFresh(200) // the second booking no longer holds it
	})
	short := undoing
	short.Top += "\naudit: {retention: 25h}"
	pt.Run(t, "also once the audit log has forgotten the rollback", short, func(t *testing.T, g *pt.Gateway) {
		g.Do(launched("1", book(1)))
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Run: "trip"}}, "undone")
		_, err := g.Pipeline().Revocations.Restore(t.Context(), "run", "trip", time.Time{})
		pt.Equal(t, "the error", err, nil)
		time.Sleep(26 * time.Hour)
		g.Do(launched("2", book(1))).WantFresh(200)
	})
}
