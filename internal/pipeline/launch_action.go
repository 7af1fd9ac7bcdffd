package pipeline

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// This file keeps a launch's entries and their actions in step.

// noteDelivered tells an action that its answer is no longer owed to the agent. The launch's next equal call
// could otherwise be taken for a retry, although it is meant.
func (l *launch) noteDelivered(ctx context.Context, e *resume.Entry) {
	if e.Action == "" || !e.Unseen && e.Outcome == call.Done {
		return
	}
	if action, _, _ := l.actions.Find(ctx, e.ActionKey, e.Action); action.Outcome == call.Done {
		_ = l.actions.NoteDelivered(ctx, action) // taking that call for a retry is safe
	}
}

// judge is a resume.Judge.
func (l *launch) judge(ctx context.Context, e *resume.Entry) (now resume.Standing, _ error) {
	if e.Approval != "" {
		return l.judgeRequest(ctx, e.Approval)
	}
	var action idempotency.Action
	var err error
	if e.Outcome != call.Done && e.Action != "" {
		if action, _, err = l.actions.Find(ctx, e.ActionKey, e.Action); err != nil {
			return now, err
		}
	}
	switch now.Outcome = action.Outcome; now.Outcome {
	case call.Pending, call.Unknown:
		now.Running = now.Outcome == call.Pending && !action.Accepted && action.Call == e.Call && e.Ended == 0
		if now.Outcome == call.Pending && !action.Accepted && l.access.call.Sets != "" && l.access.need == nil {
			now.Delivery = action.Delivery
		}
		return now, nil
	case call.NotRun, call.Failed:
		now.Outcome = call.NotRun
		return now, nil
	}
	notes, err := l.journal.LiveNotes(ctx, e.Action)
	if err != nil {
		return now, err
	}
	switch resolved := notes.Resolved; {
	case notes.UndoneBy != "":
		now.Outcome = call.NotRun
	case e.Outcome == call.Done, action.Outcome == call.Done, resolved == call.Done:
		now.Outcome = call.Done
	// An action that may have run is kept until it is resolved, which leaves a note. So one whose call never
	// ended, and that is gone without a note, was given up before it was sent.
	case resolved != "", e.Ended == 0 && !l.journal.Expired(journal.Entry{Time: e.Began}):
		now.Outcome = call.NotRun
	default:
		now.Outcome = call.Unknown
	}
	if now.Outcome == call.Done && action.Caller == e.Caller {
		now.Response = action.Response
	}
	return now, nil
}

// judgeRequest is judge for a call that has got no further than its request for approval. Only one that the
// gateway sends can have an effect without its agent.
func (l *launch) judgeRequest(ctx context.Context, id string) (now resume.Standing, _ error) {
	t, err := l.approvals.Load(ctx, id)
	for err == nil && t.State == approval.Outdated && t.Successor != "" {
		t, err = l.approvals.Load(ctx, t.Successor)
	}
	switch now.Outcome = call.NotRun; {
	case errors.Is(err, approval.ErrNotFound):
	case err != nil:
		return now, err
	case t.State == approval.Used:
		now.Action, now.ActionKey = t.Action, t.ActionKey
	case t.Send && t.Open():
		now.Outcome = call.Pending
	}
	return now, nil
}

// asksAgain reports whether the call only looks, and so need not wait for an equal one whose outcome is unknown.
// That one was lost with an earlier launch, or with its gateway.
func (l *launch) asksAgain() bool {
	return l != nil && !l.store.IsFirst() && l.request.Kind == resume.Looks
}

// fromAction takes note of an answer that the call has got from its action, and returns what the agent is to be told.
func (l *launch) fromAction(ctx context.Context, answer call.Answer) call.Answer {
	if l == nil || !l.isKept() || l.access.rec.action == "" || !answer.Replayed && (answer.Problem == nil || answer.Problem.Outcome == call.NotRun) {
		return answer
	}
	e, err := l.store.Entry(ctx, l.access.rec.action)
	if e == nil || err != nil { // after an error the answer is kept unless the action has an entry
		return answer
	}
	// The call's content has changed, as it does with a new dedupe.ignore, but the action knows it for a retry.
	if !l.store.HasAsked(e) && answer.Response != nil && answer.Outcome == call.Done && !l.access.tool.ResumeLive {
		answer.Problem, answer.Replayed, l.resumed, l.live = nil, true, e.Call, ""
	}
	switch {
	case !answer.Replayed || answer.Outcome != call.Done:
		_ = l.store.MarkAsked(ctx, e) // otherwise the guard holds the next write, which is safe
	case l.store.IsOwed(e):
		l.owed = e
	default:
		l.again = true
	}
	return answer
}
