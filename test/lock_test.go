package test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

const (
	lockTimeout = 3 * time.Second
	lockTools   = `retries: 0, hold: 15s, tools: {
		queued: {match: "POST /queued/{n}", lock: "{{ params.n }}"},
		hasty: {match: "POST /hasty/{n}", lock: "{{ params.n }}:{{ args.order }}", hold: 50ms},
		keyed: {match: "POST /keyed/{n}", lock: "{{ params.n }}", hold: 50ms, key_header: Idempotency-Key},
		brief: {match: "POST /brief/{n}", lock: "{{ params.n }}", timeout: 3s}}`
)

func wantLockLasted(t *testing.T, since time.Time) {
	t.Helper()
	// The store's clock is not quite the test's.
	if lasted := time.Since(since); lasted < lockTimeout-100*time.Millisecond {
		t.Errorf("the lock was free after %s, while the tool could still be working", lasted)
	}
}

// TestLock covers locks between two gateways. The logic is tested in internal/pipeline.
func TestLock(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture, other := fixtureAndReplica(t, store, lockTools)
		fixture.Scenario("queued", "writes run one at a time", func(s *rig.Scenario) {
			var running, overlaps atomic.Int32
			s.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
				if running.Add(1) > 1 {
					overlaps.Add(1)
				}
				time.Sleep(20 * time.Millisecond) // the tool's work
				running.Add(-1)
				rig.Created(w, r, entry)
			})
			for _, reply := range rig.Together(12, func(i int) rig.Reply {
				return postVia(s, []*rig.Gateway{s.Gateway, other}[i%2], `{}`, rig.As(fmt.Sprint("agent", i)))
			}) {
				reply.WantFresh(http.StatusCreated)
			}
			rig.Equal(s.T, "overlaps", overlaps.Load(), 0)
		})
		fixture.Scenario("hasty", "locked, also once the holder's agent has left", func(s *rig.Scenario) {
			held, release := rig.Held(s.T)
			s.Answer(held, rig.Created)
			_, hangUp := s.Begin(http.MethodPost, s.Path, `{"order":"a"}`)
			s.AwaitSent(1)
			hangUp()
			rival := func() rig.Reply { return postVia(s, other, `{"order":"A"}`, rig.As("rival")) }
			rival().WantProblem(http.StatusConflict, "locked").WantOutcome("not_run")
			s.Post(`{"order":"b"}`).WantFresh(http.StatusCreated)
			s.WantSent(2)
			release()
			rig.Until(s.T, "the lock is free", func() bool { return rival().Status == http.StatusCreated })
			s.WantSent(3)
		})
		fixture.Scenario("keyed", "an unknown action keeps it from all but its own resend", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.Created)
			loseAnswer(s, `{}`)
			postVia(s, other, `{}`, rig.As("rival")).WantProblem(http.StatusConflict, "locked")
			postVia(s, other, `{}`).WantFresh(http.StatusCreated)
			s.Post(`{}`, rig.As("rival")).WantFresh(http.StatusCreated)
		})
	})
}

func TestLockOfADeadGateway(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, neverAnswer)
		c := rig.Config{Store: store, URL: tool.URL, Upstream: lockTools}
		g := rig.Start(t, c)
		began := time.Now()
		g.Begin(http.MethodPost, "/brief/1", `{}`)
		tool.AwaitRequests(1)
		tool.Answer(rig.Created)
		g = successor(t, g, c)
		g.Call(http.MethodPost, "/brief/1", `{}`, rig.As("rival")).WantFresh(http.StatusCreated)
		wantLockLasted(t, began)
		g.Call(http.MethodPost, "/brief/1", `{}`).WantProblem(http.StatusConflict, "outcome_unknown")
		tool.WantEffects(2)
	})
}
