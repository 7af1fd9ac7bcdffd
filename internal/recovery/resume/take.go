package resume

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/store"
)

// asked returns e as it is once the launch has asked for it.
func (l *Launch) asked(e *Entry) *Entry {
	next := *e
	next.Seen, next.Asked, next.AskedWith = l.head.Number, l.store.Now().UnixMicro(), ""
	return &next
}

// markAsked takes an entry out of the guard for the rest of the launch.
func (l *Launch) markAsked(ctx context.Context, e *Entry) error {
	if e.Seen >= l.head.Number {
		return nil
	}
	result, err := store.Swap(ctx, l.store, l.putEntry(l.asked(e)))
	if err != nil || !result.Applied {
		return cmp.Or(err, errChanged)
	}
	return nil
}

// take gives the call an entry's position. settled is the answer of an entry that is still open.
func (s *search) take(ctx context.Context, e *Entry, settled Answer) error {
	known, err := s.prefetch(ctx, e)
	if err != nil {
		return err
	}
	next, answer := s.asked(e), store.Peek(s.scope.answerKey(e.ID))
	next.Unseen, next.AskedWith = false, s.request.IDs
	if e.isOpen() {
		next.Outcome, next.Ended, answer = settled.Outcome, cmp.Or(e.Ended, next.Asked), s.putAnswer(e.ID, settled)
		answer.Blind = false // the call's own answer may have come meanwhile
	}
	entry := s.putEntry(next)
	entry.Last, s.taken, s.takenAs = e.isOpen(), e, entry.Token
	// The call's record is committed before its agent gets the answer, and makes this durable too.
	results, err := s.store.Commit(ctx, store.Batch{Writes: []store.Write{answer, entry}, Lazy: !e.isOpen()})
	if err != nil || !results[1].Applied {
		return cmp.Or(err, errChanged)
	}
	kept := &settled
	if !results[0].Applied {
		if kept, err = s.openAnswer(s.agent, e.ID, results[0].Current, known); err != nil {
			return err
		}
	}
	if kept == nil { // the store has lost it
		kept = &Answer{Outcome: e.Outcome}
	}
	s.found = Found{Entry: e, Answer: *kept}
	return nil
}

// GiveBack frees the position that Find has taken, or may have taken before an error, for a call whose agent
// does not get the answer. Its retry then gets that position, and not the next. It is safe to repeat.
func (l *Launch) GiveBack(ctx context.Context) error {
	if l.taken == nil {
		return nil
	}
	l.aheads.forget(l, l.taken.Content)
	// The first write stops a commit that is still on its way, and the second undoes one that has arrived.
	stop, undo := l.putEntry(l.taken), l.putEntry(l.taken)
	undo.If, undo.Last = l.takenAs, true
	_, err := l.store.Commit(ctx, store.Batch{Writes: []store.Write{stop, undo}})
	return err
}

// MarkAsked notes that the launch has asked for an entry's write, although Find has not found it.
func (l *Launch) MarkAsked(ctx context.Context, e *Entry) error {
	if err := l.markAsked(ctx, e); !errors.Is(err, errChanged) {
		return err
	}
	return nil
}
