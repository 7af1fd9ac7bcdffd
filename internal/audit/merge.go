package audit

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/store"
)

// maxRead is how many entries are read at once. While entries are small, as those of calls that came
// one at a time are, a list reads up to maxSmallRead.
const (
	maxRead      = 16
	maxSmallRead = 128
	smallEntry   = 4 << 10
)

// cursor identifies a line in the merged order of all chains, which is by position and then by
// chain, both descending. The zero cursor means the newest line.
type cursor struct {
	position store.Position
	chain    string
	skip     int // how many lines of the entry, counted from its end, were already listed
}

func (c cursor) String() string { return fmt.Sprintf("%d.%d.%s", c.position, c.skip, c.chain) }

func parseCursor(text string) (cursor, error) {
	var c cursor
	if text == "" {
		return c, nil
	}
	_, err := fmt.Sscanf(text, "%d.%d.%s", &c.position, &c.skip, &c.chain)
	if err != nil || c.position <= 0 || c.position >= 1<<62 || c.skip < 0 {
		return cursor{}, ErrBadCursor
	}
	return c, nil
}

type chainEntry struct {
	store.Entry
	chain string
}

// source reads one chain backward.
type source struct {
	chain   string
	span    store.Span
	entries []store.Entry
	ended   bool
}

// refill reads the next entries if the buffer is empty. It starts with one entry and doubles
// that each time, because most chains add little or nothing to a page.
func (s *source) refill(ctx context.Context, from store.Store) error {
	if len(s.entries) > 0 || s.ended {
		return nil
	}
	entries, err := from.Read(ctx, logName(s.chain), s.span)
	if err != nil {
		return err
	}
	s.entries, s.ended = entries, len(entries) < s.span.Limit
	if !s.ended {
		s.span.After = s.entries[len(s.entries)-1].Position
		s.span.Limit = min(2*s.span.Limit, maxSmallRead)
		if slices.ContainsFunc(entries, func(e store.Entry) bool { return len(e.Data) > smallEntry }) {
			s.span.Limit = min(s.span.Limit, maxRead)
		}
	}
	return nil
}

// merged yields the entries of all chains, the newest first, starting with the entry that from
// points into. It stops after it yields an error.
func (cs chains) merged(ctx context.Context, from cursor) iter.Seq2[chainEntry, error] {
	return func(yield func(chainEntry, error) bool) {
		sources, err := cs.sources(ctx, from)
		for err == nil {
			sources = slices.DeleteFunc(sources, func(s *source) bool { return len(s.entries) == 0 })
			if len(sources) == 0 {
				return
			}
			s := slices.MaxFunc(sources, func(a, b *source) int {
				return cmp.Or(cmp.Compare(a.entries[0].Position, b.entries[0].Position), strings.Compare(a.chain, b.chain))
			})
			if !yield(chainEntry{s.entries[0], s.chain}, nil) {
				return
			}
			s.entries = s.entries[1:]
			err = s.refill(ctx, cs.store)
		}
		yield(chainEntry{}, err)
	}
}

func (cs chains) sources(ctx context.Context, from cursor) ([]*source, error) {
	r, err := cs.loadRegistry(ctx)
	if err != nil {
		return nil, err
	}
	var sources []*source
	for chain := range r.Chains {
		s := &source{chain: chain, span: store.Span{After: from.position, Limit: 1, Reverse: true}}
		if from.position != 0 && chain <= from.chain {
			s.span.After++
		}
		if err := s.refill(ctx, cs.store); err != nil {
			return nil, err
		}
		sources = append(sources, s)
	}
	return sources, nil
}
