package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

// maxRead is how many entries are read at once. While entries are small, as those of calls that came
// one at a time are, a reader takes up to maxSmallRead.
const (
	maxRead      = 16
	maxSmallRead = 128
	smallEntry   = 4 << 10
)

// endOfTime is above every position.
const endOfTime store.Position = 1 << 62

// nextRead returns how many entries to read after a read that gave these. It doubles, because most chains add
// little or nothing to a page.
func nextRead(entries []store.Entry) int {
	if slices.ContainsFunc(entries, func(e store.Entry) bool { return len(e.Data) > smallEntry }) {
		return min(2*len(entries), maxRead)
	}
	return min(2*len(entries), maxSmallRead)
}

// inLogOrder compares batches by position and then by chain.
func inLogOrder(a, b index.Batch) int {
	return cmp.Or(cmp.Compare(a.Position, b.Position), strings.Compare(a.Chain, b.Chain))
}

// cursor identifies a line in the merged order of all chains, which is by position and then by
// chain, both descending. The zero cursor means the newest line.
type cursor struct {
	index.Batch
	skip int // how many lines of the entry, counted from its end, were already listed
}

func (c cursor) String() string { return fmt.Sprintf("%d.%d.%s", c.Position, c.skip, c.Chain) }

func parseCursor(text string) (cursor, error) {
	var c cursor
	if text == "" {
		return c, nil
	}
	_, err := fmt.Sscanf(text, "%d.%d.%s", &c.Position, &c.skip, &c.Chain)
	if err != nil || c.Position <= 0 || c.Position >= endOfTime || c.skip < 0 {
		return cursor{}, ErrBadCursor
	}
	return c, nil
}

type chainEntry struct {
	store.Entry
	chain string
}

func (e chainEntry) batch() index.Batch { return index.Batch{Position: e.Position, Chain: e.chain} }

// source reads one chain backward, from the position newest down to oldest.
type source struct {
	chain string
	// newest is the position of the first of entries. While there are none, the next entry is not above it.
	newest, oldest store.Position
	entries        []store.Entry
	// limit is how many entries to read next, and zero once there are no more.
	limit int
}

func inSourceOrder(a, b *source) int {
	return inLogOrder(index.Batch{Position: a.newest, Chain: a.chain}, index.Batch{Position: b.newest, Chain: b.chain})
}

// merger reads several chains as one, the newest entry first. It reads a chain only when that chain may be
// next, so a page of recent calls costs little however many chains have ended.
type merger struct {
	store store.Store
	// away is set once a chain has been cut short, because the rest of it is in the history and that is away.
	away bool
	// sources is sorted, and the last one is next.
	sources []*source
}

// add adds the part of a chain that lies in a span, above the position after, and not above the position end.
func (m *merger) add(chain string, span index.Span, after, end store.Position) {
	s := &source{chain: chain, newest: end, oldest: max(span.Oldest, after+1), limit: 1}
	if from := span.Newest; from.Position != 0 && chain <= from.Chain {
		s.newest = min(end, from.Position)
	} else if from.Position != 0 {
		s.newest = min(end, from.Position-1)
	}
	m.insert(s)
}

// insert puts a source in its place, unless it has ended.
func (m *merger) insert(s *source) {
	if len(s.entries) > 0 {
		s.newest = s.entries[0].Position
	}
	if s.newest >= s.oldest && (len(s.entries) > 0 || s.limit > 0) {
		place, _ := slices.BinarySearchFunc(m.sources, s, inSourceOrder)
		m.sources = slices.Insert(m.sources, place, s)
	}
}

// drop stops reading a chain.
func (m *merger) drop(chain string) {
	m.sources = slices.DeleteFunc(m.sources, func(s *source) bool { return s.chain == chain })
}

// next returns the next entry, or the zero one if there is none that is newer than the batch until.
func (m *merger) next(ctx context.Context, until index.Batch) (chainEntry, error) {
	for len(m.sources) > 0 {
		s := m.sources[len(m.sources)-1]
		if inLogOrder(index.Batch{Position: s.newest, Chain: s.chain}, until) <= 0 {
			break
		}
		m.sources = m.sources[:len(m.sources)-1]
		if len(s.entries) > 0 {
			e := chainEntry{s.entries[0], s.chain}
			s.entries, s.newest = s.entries[1:], e.Position-1
			m.insert(s)
			return e, nil
		}
		if err := m.refill(ctx, s); err != nil {
			return chainEntry{}, err
		}
		m.insert(s)
	}
	return chainEntry{}, nil
}

func (m *merger) refill(ctx context.Context, s *source) (err error) {
	span := store.Span{After: s.newest + 1, Limit: s.limit, Reverse: true}
	if s.newest == endOfTime {
		span.After = 0
	}
	s.entries, err = m.store.Read(ctx, logName(s.chain), span)
	if errors.Is(err, store.ErrHistoryAway) { // the entries are those that have not moved
		m.away, err = true, nil
	}
	if s.limit = nextRead(s.entries); len(s.entries) < span.Limit {
		s.limit = 0
	}
	return err
}

// merged yields every entry of all chains from a position on, the newest first. It relies neither on the heads
// nor on the index. It stops after it yields an error.
func (cs chains) merged(ctx context.Context, oldest store.Position) iter.Seq2[chainEntry, error] {
	return func(yield func(chainEntry, error) bool) {
		r, err := cs.loadRegistry(ctx)
		if err != nil {
			yield(chainEntry{}, err)
			return
		}
		m := merger{store: cs.store}
		for chain := range r.Chains {
			m.add(chain, index.Span{Oldest: oldest}, 0, endOfTime)
		}
		for {
			e, err := m.next(ctx, index.Batch{})
			if m.away {
				e, err = chainEntry{}, store.ErrHistoryAway
			}
			if err == nil && e.Position == 0 || !yield(e, err) || err != nil {
				return
			}
		}
	}
}
