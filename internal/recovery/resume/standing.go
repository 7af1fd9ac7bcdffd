package resume

import (
	"cmp"
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Standing is what has become of an entry's action by now.
type Standing struct {
	// Answer has the outcome not_run if the action has not run or has been undone. Its Response is that of a
	// done action whose entry is still open.
	Answer
	// Running is set while the entry's own call is with its tool.
	Running bool
	// Delivery is set if the call overwrites an object, and that delivery is still to send it.
	Delivery string
	// Action and ActionKey are set once the approval of an entry has been used, and say by which action.
	Action, ActionKey string
}

// Judge says how the action of an entry stands. The entry's Outcome is done, pending or unknown.
type Judge func(context.Context, *Entry) (Standing, error)

// standing returns how an entry's call stands now. After errChanged the entries must be read again.
func (l *Launch) standing(ctx context.Context, e *Entry, judge Judge) (Standing, error) {
	if !e.isOpen() {
		if e.Outcome != call.Done || e.Kind == Looks || e.Action == "" {
			return Standing{Answer: Answer{Outcome: e.Outcome}}, nil
		}
		return judge(ctx, e)
	}
	now, err := judge(ctx, e)
	if err == nil && now.Action != "" {
		return now, cmp.Or(l.move(ctx, e, now), errChanged)
	}
	if err != nil || now.Running || now.Response != nil {
		return now, err
	}
	// The call may have ended since the entry was read, or after a later launch had marked the entry. Its
	// answer is stored before its action ends, so this is read second.
	kept, err := l.AnswerOf(ctx, e)
	if err != nil || kept == nil || kept.Outcome != call.Done {
		return now, err
	}
	done := *e
	done.Outcome = call.Done
	if now, err = judge(ctx, &done); now.Outcome == call.Done {
		now.Answer = *kept
	}
	return now, err
}

// move makes the entry of an approval that of the action which has used it, unless that action has one.
func (l *Launch) move(ctx context.Context, e *Entry, to Standing) error {
	moved := *e
	moved.ID, moved.Action, moved.ActionKey, moved.Approval, moved.Ended, moved.token = to.Action, to.Action, to.ActionKey, "", 0, store.Absent
	old := l.scope.removeEntry(e)
	old.Last = true
	_, err := l.store.Commit(ctx, store.Batch{Writes: []store.Write{l.putEntry(&moved), old}})
	return err
}

// drop deletes an entry whose action has not run, and reports false if the entry has changed meanwhile.
func (l *Launch) drop(ctx context.Context, e *Entry) (bool, error) {
	result, err := store.Swap(ctx, l.store, l.scope.removeEntry(e))
	if err == nil && result.Applied && !e.isOpen() {
		_, err = store.Swap(ctx, l.store, store.Write{Key: l.scope.answerKey(e.ID), Blind: true})
	}
	return result.Applied, err
}
