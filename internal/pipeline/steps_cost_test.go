package pipeline_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const roundTrip = time.Millisecond

// distantStore is the store as package steps sees it. Each request takes a round trip, so a call's duration
// shows how many of those it has waited for.
type distantStore struct {
	*memory.Store
	entries atomic.Int64
}

func (s *distantStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	time.Sleep(roundTrip)
	return s.Store.Get(ctx, keys...)
}

func (s *distantStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	time.Sleep(roundTrip)
	return s.Store.Commit(ctx, batch)
}

func (s *distantStore) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	entries, err := s.Store.Read(ctx, log, span)
	time.Sleep(roundTrip)
	s.entries.Add(int64(len(entries)))
	return entries, err
}

func moveStepsAway(t *testing.T, g *pt.Gateway) *distantStore {
	keys, err := keyring.Open(t.Context(), g.Memory(), []secret.Text{secret.New("a-secret-for-the-tests-0123456789ab")})
	pt.Equal(t, "the error", err, nil)
	distant := &distantStore{Store: g.Memory()}
	g.Pipeline().Steps = pipeline.NewSteps(distant, keys, time.Hour, slog.New(slog.DiscardHandler), g.Pipeline)
	return distant
}

func TestStepsAreReadAgainUnderALockThatWasFree(t *testing.T) {
	t.Parallel()
	pt.Run(t, "its last holder ended while they were read", claimTools("", noPayoutYet+`, lock: "{{ run }}"`, ""), func(t *testing.T, g *pt.Gateway) {
		moveStepsAway(t, g)
		sent := make(chan struct{}, 2)
		g.Tool.Answer(func(ctx context.Context, request pt.Sent) call.Result {
			sent <- struct{}{}
			return pt.After(roundTrip/2, pt.OK)(ctx, request)
		})
		g.Begin(payout)
		<-sent
		wantDenied(t, g.Do(saying(payout, `{"amount":501}`)), "does not allow")
		g.Tool.WantSent(1)
	})
}

func TestConditionOnStepsCostsOneRoundTrip(t *testing.T) {
	t.Parallel()
	pt.Run(t, "in a run of 10,000 steps", claimTools("", "", ""), func(t *testing.T, g *pt.Gateway) {
		distant, p := moveStepsAway(t, g), g.Pipeline()
		g.Tool.Answer(pt.JSON(200, `{"score":0}`))
		calls := 0
		// cost returns the round trips of a write: those for the steps, and all others.
		cost := func(r pt.Request) (forSteps, others int64) {
			calls++
			began := time.Now()
			others = g.CostOf(func() { g.Do(saying(r, fmt.Sprintf(`{"n":%d}`, calls))).WantFresh(200) }).Trips
			return int64(time.Since(began) / roundTrip), others
		}
		cost(inRun(payout, "first")) // it registers the audit chain
		forSteps, plain := cost(inRun(payout, "plain"))
		pt.Equal(t, "round trips for steps, with no condition", forSteps, 0)
		kept, _ := g.Memory().Read(t.Context(), "steps/"+p.Journal.Name("plain"), store.Span{Limit: 1})
		pt.Equal(t, "the steps that are kept with no condition", len(kept), 0)

		cfg := claimTools("", afterCleanCheck, "")
		cfg.Top = `rules: [{name: all, when: 'tool == "pay" && steps.exists(s, s.agent == "rogue")', then: deny}]`
		g.Reload(cfg)
		for i := range 10_000 {
			read := steps.Call{Run: p.Journal.Name("r"), Step: expr.Step{Agent: "bot", Tool: "look"}}
			_, err := g.Memory().Commit(t.Context(), p.Steps.Report(read, steps.Ending{ID: fmt.Sprint(i)}).Batch)
			pt.Equal(t, "the error", err, nil)
		}
		g.Do(check)
		for i, want := range []struct {
			request           pt.Request
			forSteps, entries int64
		}{{payout, 1, 10_001}, {payout, 1, 2}, {letter, 0, 0}, {payout, 1, 3}} {
			distant.entries.Store(0)
			forSteps, others := cost(want.request)
			pt.Equal(t, fmt.Sprint("round trips for steps of call ", i), forSteps, want.forSteps)
			pt.Equal(t, fmt.Sprint("other round trips of call ", i), others, plain)
			pt.Equal(t, fmt.Sprint("entries read by call ", i), distant.entries.Load(), want.entries)
		}
	})
}
