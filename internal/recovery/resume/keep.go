package resume

import (
	"context"
	"strconv"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Announce stores the entry of a call that is about to be sent, and makes the launch live if the call is a
// write. The call must not be sent after an error, which may be ErrFenced or ErrExpired. Either way, e must
// be given to Keep, Leave or Withdraw in the end.
func (l *Launch) Announce(ctx context.Context, e *Entry) error {
	l.place(e)
	e.Outcome = call.Pending
	entry := l.putEntry(e)
	entry.Blind, e.token = true, entry.Token
	// An earlier call of the same action may have left its refusal.
	writes := []store.Write{{Key: l.scope.answerKey(e.ID), Blind: true}, entry}
	for {
		// The head comes last, so that a launch which begins after it has been read finds the entry.
		check, goesLive := store.Peek(l.scope.headKey()), e.Kind != Looks && !l.IsFirst() && !l.head.Live
		if goesLive {
			live := l.head
			live.Live = true
			check = l.putHead(l.scope, live)
		}
		check.Last = true
		results, err := l.store.Commit(ctx, store.Batch{Writes: append(writes, check)})
		if err != nil || results[len(writes)].Applied {
			return err
		}
		if err := l.see(results[len(writes)].Current); err != nil || !goesLive || l.head.Live {
			return err
		}
		writes = nil
	}
}

// place makes e an entry of this launch and call.
func (l *Launch) place(e *Entry) {
	e.Launch, e.Seen, e.Began, e.Asked = l.head.Number, l.head.Number, l.began, l.began
}

// Keep returns the writes that keep a call's answer at its next position. They never have to be repeated
// with other values, so they can be committed with the call's record. If a later launch has already
// been given an answer for the entry, that one stays. maxKept is runs.max_kept, beyond which the call keeps
// its position without its answer.
func (l *Launch) Keep(e *Entry, a Answer, maxKept int64) []store.Write {
	writes, fits := l.count(e, a, maxKept)
	if !fits {
		a.Response = nil
	}
	if a.Outcome != call.Done { // it has had no effect, so it is like a read from now on
		writes = append(writes, l.Withdraw(e)...)
		e = &Entry{Request: Request{Kind: Looks, Content: e.Content, IDs: e.IDs}, ID: e.Call + "-refused", Call: e.Call, Unseen: e.Unseen}
	}
	l.place(e)
	e.Outcome, e.Ended = a.Outcome, l.store.Now().UnixMicro()
	answer := l.putAnswer(e.ID, a)
	answer.Blind = false
	return append(writes, answer, l.putEntry(e), l.touch())
}

// Leave returns the writes for an announced write that has ended as pending or unknown.
func (l *Launch) Leave(e *Entry, outcome call.Outcome) []store.Write {
	e.Outcome, e.Ended = outcome, l.store.Now().UnixMicro()
	return []store.Write{l.putEntry(e), l.touch()}
}

// Withdraw returns the writes that delete an entry, if it was announced.
func (l *Launch) Withdraw(e *Entry) []store.Write {
	if e.token == store.Absent {
		return nil
	}
	return []store.Write{l.scope.removeEntry(e)}
}

// Pass returns the writes for a call that leaves no entry. They show that its launch has gone on, and that
// its run is active.
func (l *Launch) Pass() []store.Write {
	key := l.scope.key("progress", strconv.FormatInt(l.head.Number, 10))
	return []store.Write{put(key, nil, store.Place{Index: l.scope.launchIndex(l.head.Number), Score: l.began}), l.touch()}
}

func (l *Launch) touch() store.Write { return put(l.scope.lastKey(), nil) }

// Entry returns the entry of an action, or nil.
func (l *Launch) Entry(ctx context.Context, action string) (*Entry, error) {
	key := l.scope.entryKey(action)
	stored, err := store.GetOne(ctx, l.store, key)
	if err != nil || !stored.Exists() {
		return nil, err
	}
	return l.decodeEntry(key, stored)
}

// IsOwed reports whether the launch has not had an entry's answer yet.
func (l *Launch) IsOwed(e *Entry) bool { return e.isOpen() || e.Unseen || e.Seen < l.head.Number }

// Deliver returns the writes for a call that has got an owed answer from its action, and not from Find.
// The call takes that entry's position, and no new one.
func (l *Launch) Deliver(e *Entry, a Answer) []store.Write {
	next := l.asked(e)
	next.Outcome, next.Unseen = a.Outcome, false
	if next.Ended == 0 {
		next.Ended = next.Asked
	}
	answer := l.putAnswer(e.ID, a)
	answer.Blind = false
	return append(l.Pass(), answer, l.putEntry(next))
}
