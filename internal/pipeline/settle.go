package pipeline

import (
	"cmp"
	"context"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/store"
)

// consequences returns what is stored together with a call's record, so that a
// crash keeps all of it or none.
func (f *flight) consequences(story *audit.Call, outcome call.Outcome) (writes []store.Write) {
	if f.lock != nil {
		writes = append(writes, f.lock.End(outcome))
	}
	writes = append(writes, f.enter(f.receipt.Entry, story)...)
	switch {
	case f.claim == nil || f.attempts == 0:
	case outcome == call.Unknown && f.claim.Listed():
		writes = append(writes, f.escalate(story, f.tool, f.claim.Diverted(), f.claim.InDoubt())...)
	case outcome == call.Done && f.tool.Undo != nil:
		undo := f.undoOf(f.receipt.Call, f.tool, f.result.Response, f.claim.Diverted())
		writes = append(writes, f.Journal.NoteUndo(f.action, undo))
	}
	return writes
}

func (p *Pipeline) enter(entry *journal.Entry, story *audit.Call) []store.Write {
	if entry == nil {
		return nil
	}
	return p.Journal.Add(*entry, journal.Head{ID: story.Run, Agent: story.Agent, User: story.User, Model: story.Model, Last: entry.At()})
}

// escalate hands an action that has turned unknown to verify, or else to a person.
// The upstream knows nothing of one that went to a fallback.
func (p *Pipeline) escalate(story *audit.Call, tool *config.Tool, diverted, resent bool) []store.Write {
	if tool != nil && tool.Verify != nil && !diverted {
		job := p.Verifications.Add(story.Action, Verification{Key: story.ActionKey, Action: story.Action})
		// An action that was freed and sent again starts afresh: its last job may be just ending.
		job.Blind = !resent
		return []store.Write{job}
	}
	return p.Notifier.Queue(notify.ActionUnknown, "", unknownNotice(story, story.Action))
}

// undoOf fills in an action's undo. response is nil if its answer never came.
func (p *Pipeline) undoOf(kept *keptCall, tool *config.Tool, response *call.Response, diverted bool) journal.Undo {
	if diverted {
		return journal.Undo{Impossible: "it went to a fallback, which its undo would not reach"}
	}
	c := kept.call()
	v := expr.For(c)
	if response != nil && !response.Partial {
		if body, err := coding.Decode(response.Body, coding.Of(response.Header), p.Config.Requests.MaxBody); err == nil {
			v = v.WithAnswer(response.Status, body)
		}
	}
	side, err := p.fillSide(tool.Undo, c, tool, kept.Owner, kept.hideBody(v))
	switch {
	case err == nil:
		return journal.Undo{Call: side, Lock: kept.Lock}
	case response == nil || response.Partial:
		return journal.Undo{Impossible: "its undo needs its result, which was lost or too large to keep"}
	default:
		return journal.Undo{Impossible: "its undo could not be filled in: " + p.Redactor.Short(err.Error())}
	}
}

// Intent is what idempotency.Options.Intent needs: it audits an action whose
// gateway has not reported back, and does for it what that gateway would have done.
func (p *Pipeline) Intent(action idempotency.Action) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		record, err := IntentRecord(action)
		if err = cmp.Or(err, p.Audit.Err()); err != nil {
			return nil, err
		}
		held := receiptOf(action)
		with = append(with, p.enter(held.Entry, record.Call)...)
		if action.Outcome == call.Unknown && action.Listed {
			with = append(with, p.escalate(record.Call, held.Call.tool(p.Config), action.Diverted, false)...)
		}
		return p.Audit.Append(ctx, record, with...)
	}
}

// Resolve gives an unknown action its outcome, as idempotency.Actions.Resolve does,
// and settles what it held.
func (p *Pipeline) Resolve(ctx context.Context, action idempotency.Action, outcome call.Outcome, force bool, commit idempotency.Commit) error {
	return p.resolve(ctx, action, outcome, force, nil, commit)
}

// resolve is Resolve with what stands for the action's lost answer, or nil.
func (p *Pipeline) resolve(ctx context.Context, action idempotency.Action, outcome call.Outcome, force bool, found *call.Response, commit idempotency.Commit) error {
	held := receiptOf(action)
	// An undo is never used unless its action is done, so it is safe to keep it first.
	var undo []store.Write
	if tool := held.Call.tool(p.Config); outcome == call.Done && tool != nil && tool.Undo != nil {
		undo = append(undo, p.Journal.NoteUndo(action.ID, p.undoOf(held.Call, tool, found, action.Diverted)))
		undo[0].Blind = false // a late answer's is better
	}
	err := p.Actions.Resolve(ctx, action, outcome, force, func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		return commit(ctx, append(with, undo...)...)
	})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	// Without this note, the step is taken for unknown again once its action is forgotten.
	if err := p.Journal.Commit(ctx, p.Journal.NoteResolved(action.ID, outcome)); err != nil {
		p.Log.Warn("a resolution is missing from the journal", "action", action.ID, "error", p.Redactor.Text(err.Error()))
	}
	if outcome == call.NotRun {
		p.giveBack(ctx, held, action.ID)
	}
	return nil
}

// giveBack returns what an action that had no effect has spent. What cannot be
// returned errs on the safe side.
func (p *Pipeline) giveBack(ctx context.Context, held receipt, action string) {
	err := p.Limits.Refund(ctx, held.Charges)
	if err == nil && held.Approval != "" {
		err = p.Approvals.GiveBack(ctx, held.Approval, action)
	}
	if err != nil {
		p.Log.Warn("a call that did not run has not got back its budget or its approval", "action", action, "error", p.Redactor.Text(err.Error()))
	}
}
