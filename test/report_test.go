package test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

func TestRunsReport(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := newRunFixture(t, store, "")
		defer fixture.scenarios.Wait()
		fixture.begin("figures", func(s runScenario) {
			rig.Equal(s.T, "the report of no runs", s.Run("runs", "report", "--json"), "")
			in := func(run, agent, model string) []string {
				return []string{rig.As(agent), "Toolgw-Run: " + run, "Toolgw-Model: " + model}
			}
			clean, refused, lost, undone := in("clean", "ann", "old"), in("refused", "ann", "new"), in("lost", "bob", "new"), in("undone", "bob", "new")
			s.step("", "no run", "Toolgw-Run:").WantFresh(200)

			// One step, and two duplicates, the last of which ends the run.
			first := s.step("", "z", clean...).WantFresh(200)
			began := time.Now()
			s.step("", "z", clean...).WantReplayOf(first)

			// Two steps, and the last fails.
			s.Answer(echoThing, rig.JSON(400, `{}`), rig.Drop, echoThing)
			s.step("", "a", refused...).WantFresh(200)
			s.step("", "b", refused...).WantFresh(400)

			// Three steps, of which one is unknown, and one duplicate.
			unknown := s.step("", "a", lost...).CallID()
			s.step("", "a", lost...).WantProblem(409, "outcome_unknown")
			s.step("", "b", lost...).WantFresh(200)
			s.step("", "c", lost...).WantFresh(200)

			// Six steps, that end with a read and are rolled back.
			for _, id := range strings.Fields("a b c d e") {
				s.step("", id, undone...).WantFresh(200)
			}
			s.Get(undone...).WantFresh(http.StatusOK)
			s.other.Run("runs", "rollback", "undone")

			atLeast := time.Since(began).Seconds()
			s.step("", "z", clean...).WantReplayOf(first)

			rows := rig.Rows[recovery.RunFigures](s.other, "runs", "report")
			var got []string
			for _, f := range rows {
				got = append(got, fmt.Sprintf("%s: %d runs, steps %.3f±%.3f up to %g, failed %.2f, unsettled %.2f, %d duplicates",
					f.ID, f.Runs, f.Steps.Mean, f.Steps.Deviation, f.Steps.Max, f.Failed, f.Unsettled, f.Duplicates))
			}
			want := []string{
				"all: 4 runs, steps 3.000±1.871 up to 6, failed 0.50, unsettled 0.25, 3 duplicates", // √(14/4)
				"agent ann: 2 runs, steps 1.500±0.500 up to 2, failed 0.50, unsettled 0.00, 2 duplicates",
				"agent bob: 2 runs, steps 4.500±1.500 up to 6, failed 0.50, unsettled 0.50, 1 duplicates",
				"model new: 3 runs, steps 3.667±1.700 up to 6, failed 0.67, unsettled 0.33, 1 duplicates", // √(26/9)
				"model old: 1 runs, steps 1.000±0.000 up to 1, failed 0.00, unsettled 0.00, 2 duplicates",
			}
			if len(got) != len(want) {
				s.T.Fatalf("got the rows %q", got)
			}
			for i := range want {
				rig.Equal(s.T, "a row", got[i], want[i])
			}
			if seconds := rows[4].Seconds; seconds.Mean < atLeast || math.Abs(seconds.Mean-rows[0].Seconds.Max) > 1e-9 {
				s.T.Errorf("the clean run was the longest, and took over %f seconds; got %+v of %+v", atLeast, seconds, rows[0].Seconds)
			}

			s.Run("calls", "resolve", unknown, "--done")
			rig.Equal(s.T, "unsettled once resolved", rig.Rows[recovery.RunFigures](s.other, "runs", "report")[0].Unsettled, 0)
			wantText(s.T, "the table", s.Run("runs", "report"), "3.0 ± 1.9", "50%")
			rig.Equal(s.T, "the report of the last moment", s.Run("runs", "report", "--since", "1ms", "--json"), "")
		})
	})
}
