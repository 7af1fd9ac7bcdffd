package resume

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// An answer waits in one of two indexes until it has moved. An index lists its records whole, so the large ones
// are kept apart, and are read one at a time.
const (
	smallQueue = "resume/unmoved/small"
	largeQueue = "resume/unmoved/large"
	// movePage small answers have at most moveBytes together.
	movePage  = 128
	moveBytes = 8 << 20
	// scopesPage is how many scopes Sweep and Prune look at in one call.
	scopesPage = 64
)

// queue returns the place where a new answer waits to be moved, if it is going to be.
func (ls *Launches) queue(sealed []byte) []store.Place {
	if ls.archive == nil {
		return nil
	}
	index := smallQueue
	if len(sealed) > moveBytes/movePage {
		index = largeQueue
	}
	return []store.Place{{Index: index, Score: ls.store.Now().UnixMicro()}}
}

// Mover moves answers to the archive. Each of its methods does a part of its work, and reports whether more is
// waiting. Any number of gateways may call them at once, and may die at any point.
type Mover struct {
	launches *Launches
	keep     func() time.Duration
	// sweepAfter is how far Sweep has come, and swept is set once it has ended.
	sweepAfter store.Cursor
	swept      bool
}

// Mover returns the mover of launches that have an archive. keep returns runs.keep as it is now.
func (ls *Launches) Mover(keep func() time.Duration) *Mover { return &Mover{launches: ls, keep: keep} }

// Move moves the answers that have waited longest.
func (m *Mover) Move(ctx context.Context) (more bool, _ error) {
	for index, limit := range map[string]int{smallQueue: movePage, largeQueue: 1} {
		answers, err := m.launches.store.Range(ctx, index, store.Page{Limit: limit})
		if err != nil {
			return false, err
		}
		moved, err := m.move(ctx, answers)
		if err != nil {
			return false, err
		}
		// A gateway that another has beaten to the whole page leaves the next ones to it.
		more = more || len(answers) == limit && moved > 0
	}
	return more, nil
}

// move puts answers in the archive, and then replaces each by a stub unless it has changed. It returns how many
// it has replaced. A record that no stub names stays in the archive until its scope is deleted.
func (m *Mover) move(ctx context.Context, answers []store.Member) (moved int, _ error) {
	if len(answers) == 0 {
		return 0, nil
	}
	byScope, stubs := map[string][]store.Member{}, make([]store.Write, len(answers))
	for i, a := range answers {
		name := scopeNameIn(a.Key)
		byScope[name] = append(byScope[name], a)
		stubs[i] = put(a.Key, stub{a.Time, a.Token}.encode())
		stubs[i].Blind, stubs[i].If, stubs[i].Leave = false, a.Token, []string{smallQueue, largeQueue}
	}
	if err := m.launches.archive.Put(ctx, byScope); err != nil {
		return 0, err
	}
	results, err := m.launches.store.Commit(ctx, store.Batch{Writes: stubs})
	return len(slices.DeleteFunc(results, func(r store.Result) bool { return !r.Applied })), err
}

// Sweep moves the answers that are in no queue, because a gateway without an archive has stored them. It goes
// through all the scopes once in the life of a gateway.
func (m *Mover) Sweep(ctx context.Context) (more bool, _ error) {
	if m.swept {
		return false, nil
	}
	scopes, next, err := m.launches.expiries.List(ctx, store.Page{After: m.sweepAfter, Limit: scopesPage})
	if err != nil {
		return false, err
	}
	for _, s := range scopes {
		if err := m.sweepScope(ctx, s); err != nil && !errors.Is(err, keyring.ErrUnreadable) {
			return false, err
		}
	}
	m.sweepAfter, m.swept = next, next == store.Cursor{}
	return !m.swept, nil
}

func (m *Mover) sweepScope(ctx context.Context, s scope) error {
	h, _, err := m.launches.readHead(ctx, s)
	if err != nil || h.Expired {
		return err
	}
	together := movePage
	if h.size > moveBytes { // only then can a page of answers be too large to read at once
		together = 1
	}
	var keys []string
	for number := range h.Number {
		for entry, err := range store.Members(ctx, m.launches.store, s.launchIndex(number+1), store.Page{Limit: movePage}) {
			if id, isEntry := strings.CutPrefix(entry.Key, s.entryKey("")); isEntry {
				keys = append(keys, s.answerKey(id))
			}
			if err == nil && len(keys) == together {
				keys, err = nil, m.moveKeys(ctx, keys)
			}
			if err != nil {
				return err
			}
		}
	}
	return m.moveKeys(ctx, keys)
}

// moveKeys moves the answers under some keys, where there is one that has not moved.
func (m *Mover) moveKeys(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	stored, err := m.launches.store.Get(ctx, keys...)
	if err != nil {
		return err
	}
	var answers []store.Member
	for i, record := range stored {
		if _, isStub := decodeStub(record.Value); record.Exists() && !isStub {
			answers = append(answers, store.Member{Cursor: store.Cursor{Key: keys[i]}, Record: record})
		}
	}
	_, err = m.move(ctx, answers)
	return err
}

// Prune deletes from the archive what a run's expiry has left there: because the archive was away, because a move
// came late, or because the store has lost the run. It looks at each scope once a day, or once in runs.keep if that is shorter.
func (m *Mover) Prune(ctx context.Context) (more bool, failure error) {
	ls := m.launches
	now, keep := ls.store.Now(), m.keep()
	scopes, err := ls.archive.Unchecked(ctx, now.Add(-min(keep, longestPause)), now, scopesPage)
	if err != nil {
		return false, err
	}
	for name, written := range scopes {
		s := scope{Name: name}
		stored, err := store.GetOne(ctx, ls.store, s.headKey())
		if err != nil {
			return false, err
		}
		// A store that has lost a run may yet be restored, so the answers stay for as long as they would have.
		h, err := ls.decodeHead(s, stored)
		if h.Expired || !stored.Exists() && now.Sub(written) > keep {
			err = ls.archive.Delete(ctx, name)
		}
		failure = errors.Join(failure, err)
	}
	return len(scopes) == scopesPage, failure
}
