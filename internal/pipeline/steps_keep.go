package pipeline

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// NewSteps returns the Steps of a pipeline. latest is as Pipeline.Latest, and is not called before Steps is used.
func NewSteps(s store.Store, keys *keyring.Keyring, retention time.Duration, log *slog.Logger, latest func() *Pipeline) *steps.Steps {
	return steps.New(steps.Options{
		Store: s, Keys: keys, Log: log, Retention: retention,
		Keep:   func() time.Duration { return latest().Config.Runs.Keep },
		Unkept: func(run string) []string { return latest().Journal.UnkeptKeys(run) },
	})
}

// stepKeeper tells runs what has become of their calls, for the conditions that read steps.
type stepKeeper struct {
	config *config.Config
	steps  *steps.Steps
}

func (s *settler) stepKeeper() stepKeeper { return stepKeeper{s.config, s.steps} }

// draft returns what a call would add to its run's steps, or nil if they are not kept. entry may be nil.
func (k stepKeeper) draft(c *call.Call, entry *journal.Entry) *steps.Call {
	if entry == nil || !entry.KeepsStep {
		return nil
	}
	step := expr.Step{Agent: c.Caller.Agent, User: c.Caller.User, Upstream: c.Upstream, Tool: c.Tool}
	if k.config.Steps.ReadContent(c.Tool) {
		step.Content = expr.ContentOf(c, k.config.Requests.MaxStored)
	}
	return &steps.Call{Run: entry.Run, Step: step}
}

// ended returns what to store with the record of a call that has ended. It is empty unless this very call was
// sent and is or may be done, so a replay, a static answer and a stale one add no step.
func (k stepKeeper) ended(rec *recorder, end ending) store.Batch {
	last, stored := end.sent.last, end.held.receipt
	done := end.outcome == call.Done && last.Outcome == call.Done
	inDoubt := end.held.claim != nil && (end.outcome == call.Unknown || last.Outcome == call.Pending)
	if end.sent.count == 0 || !done && !inDoubt {
		return store.Batch{}
	}
	draft := stored.Step
	if draft == nil { // only a write has one from its claim
		draft = k.draft(rec.call, stored.Entry)
	}
	if draft == nil {
		return store.Batch{}
	}
	ending := steps.Ending{ID: end.held.action, ActionKey: end.held.actionKey, InDoubt: !done, Saw: rec.stepsSeen}
	if done && last.Err == nil {
		ending.Result = k.result(draft, last.Response)
	}
	return k.steps.Report(*draft, ending).Batch
}

// abandoned returns what to store with the intent of an action whose gateway has not reported back.
func (k stepKeeper) abandoned(action idempotency.Action, draft *steps.Call) store.Batch {
	if draft == nil || action.Outcome != call.Unknown {
		return store.Batch{}
	}
	return k.steps.Report(*draft, steps.Ending{ID: action.ID, ActionKey: action.Key, InDoubt: true}).Batch
}

// resolving returns a Commit that also makes an action a step if it is resolved as done. The step is stored
// first, so that it is there by the time that a retry gets the action's result. It is withdrawn if another
// decision has come first. Any other outcome needs no entry, because a reader asks about a step in doubt.
func (k stepKeeper) resolving(commit idempotency.Commit, action idempotency.Action, draft *steps.Call, r resolution) idempotency.Commit {
	if draft == nil || r.outcome != call.Done {
		return commit
	}
	answer := r.answer
	if r.concludes { // the answer that is kept for retries may be only the tool's acceptance
		answer = r.found
	}
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		report := k.steps.Report(*draft, steps.Ending{ID: action.ID, Result: k.result(draft, answer)})
		if err := k.steps.Commit(ctx, report); err != nil {
			return nil, err
		}
		results, err := commit(ctx, with...)
		if err == nil && !results[0].Applied {
			err = k.steps.Withdraw(context.WithoutCancel(ctx), report)
		}
		return results, err
	}
}

// result returns a step's result, or nil if it is not kept. A range, or "not modified", is not the tool's result:
// an agent could choose what a condition sees with either.
func (k stepKeeper) result(draft *steps.Call, response *call.Response) []byte {
	if draft.Step.Content == nil || response == nil || response.Partial ||
		response.Status == http.StatusPartialContent || response.Status == http.StatusNotModified {
		return nil
	}
	if len(response.Body) == 0 {
		return []byte{}
	}
	most := k.config.Requests.MaxStored
	body, err := decoded(response, most)
	if err != nil || int64(len(body)) > most {
		return nil
	}
	return body
}
