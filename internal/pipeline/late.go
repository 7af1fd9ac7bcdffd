package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

// A late result is stored in up to lateTries tries, with a pause that doubles from
// firstLatePause. Together they take about a minute.
const (
	lateTries      = 12
	firstLatePause = 25 * time.Millisecond
)

// Late settles an action with an answer that came after its attempt had ended as unknown.
type Late struct {
	pipeline    *Pipeline
	call        *call.Call
	tool        *config.Tool
	key, action string
	// only is set if no other attempt at the action can have run. A refusal then proves
	// that nothing was done.
	only bool
}

// lateFor returns the Late of a flight's next attempt, or nil if no action waits for one.
func lateFor(f *flight) *Late {
	if f.claim == nil || f.errand != nil || !f.claim.Remembered() && !f.claim.Listed() {
		return nil
	}
	return &Late{pipeline: f.Pipeline, call: f.call, tool: f.tool, key: f.actionKey, action: f.action, only: !f.doubt && !f.claim.Resendable()}
}

// Settle resolves the action if the result proves anything, and the action is still
// unknown. It may be called from any goroutine, also before Do has returned.
func (l *Late) Settle(ctx context.Context, result call.Result) {
	result, _ = reread(l.call, l.tool, result, l.pipeline.Config.Requests.MaxBody)
	if result.Outcome == call.Unknown || result.Outcome != call.Done && !l.only {
		return
	}
	p := l.pipeline.latest()
	err := l.try(ctx, p, result)
	for try := 1; err != nil && try < lateTries && ctx.Err() == nil; try++ {
		select {
		case <-time.After(firstLatePause << (try - 1)):
			err = l.try(ctx, p, result)
		case <-ctx.Done():
		}
	}
	if err != nil {
		p.Log.Warn("an answer that came late could not be stored", "action", l.action, "outcome", result.Outcome, "error", p.Redactor.Text(err.Error()))
	}
}

func (l *Late) try(ctx context.Context, p *Pipeline, result call.Result) error {
	action, found, err := p.Actions.Find(ctx, l.key, l.action)
	switch {
	case err != nil:
		return err
	case action.Outcome == call.Pending:
		return errors.New("the action is still running")
	case action.Outcome == call.Unknown && result.Outcome == call.Done:
		if int64(len(result.Response.Body)) <= p.Config.Requests.MaxStored {
			action.Response = result.Response
		}
		return p.resolve(ctx, action, call.Done, false, result.Response, l.commit(p, call.Done))
	case action.Outcome == call.Unknown && action.Call == l.call.ID:
		return p.resolve(ctx, action, call.NotRun, false, nil, l.commit(p, call.NotRun))
	case result.Outcome == call.Done && found && action.Outcome == call.NotRun:
		p.Log.Warn("an action that was resolved as not run has been done after all", "action", l.action, "call_id", l.call.ID)
	}
	return nil
}

// commit audits the resolution together with its writes.
func (l *Late) commit(p *Pipeline, outcome call.Outcome) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		if err := p.Audit.Err(); err != nil {
			return nil, err
		}
		return p.Audit.Append(ctx, audit.Record{
			ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(),
			Operation: &audit.Operation{Operator: "late answer", Command: "resolve " + string(outcome), Target: l.action, Reason: "by the answer to " + l.call.ID},
		}, with...)
	}
}
