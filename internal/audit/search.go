package audit

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

// searcher reads the log with the help of the index, for List and Find.
type searcher struct {
	chains chains
	index  index.Index
	// maxTail is how many bytes one request reads of what is not indexed yet.
	maxTail int
}

// maxTail is about ten seconds of a busy gateway's records. The index is normally one second behind.
const maxTail = 128 << 20

// entryCost is what reading an entry counts for besides its lines, so that small entries use up a budget too.
const entryCost = 2 << 10

// search yields the batches in a span that may meet some clauses, the newest first. They are the index's hits,
// and the tail, which is all that is not indexed yet. Without clauses the whole log counts as the tail.
type search struct {
	hits hits
	tail merger
	last index.Batch
}

// begin starts a search.
func (s searcher) begin(ctx context.Context, span index.Span, clauses ...clause) (*search, error) {
	found := &search{
		hits: hits{index: s.index, store: s.chains.store, clauses: clauses, span: span, ended: len(clauses) == 0},
		tail: merger{store: s.chains.store},
	}
	marks, err := found.askIndex(ctx)
	if err != nil {
		return nil, err
	}
	ends, err := s.chains.ends(ctx)
	if err == nil && len(ends) == 0 { // a Redis that was emptied knows nothing of the chains in the history
		err = found.survive(store.HistoryOf(s.chains.store).CheckHistory(ctx))
	}
	for chain, end := range ends {
		found.tail.add(chain, span, marks[chain], end)
	}
	return found, err
}

// askIndex gets the first hits, and returns how far they cover each chain. An index that is away, or has lost a
// part, covers nothing.
func (s *search) askIndex(ctx context.Context) (map[string]store.Position, error) {
	if s.hits.ended {
		return nil, nil
	}
	marks, err := s.hits.index.Marks(ctx)
	if err == nil {
		_, err = s.hits.peek(ctx)
	}
	switch {
	case errors.Is(err, index.ErrLost):
		s.hits.ended = true
		return nil, nil
	case err != nil:
		return nil, s.survive(err)
	default:
		return marks, nil
	}
}

// survive returns err, unless that says the history is away. The search then goes on without the index.
func (s *search) survive(err error) error {
	if !errors.Is(err, store.ErrHistoryAway) {
		return err
	}
	s.tail.away = true
	s.hits.found, s.hits.ended = nil, true
	return nil
}

// away reports whether the search has missed what is in the history.
func (s *search) away() bool { return s.tail.away }

// next returns the next batch, or the zero one if there is none, and whether it is a part of the tail.
func (s *search) next(ctx context.Context) (e chainEntry, inTail bool, _ error) {
	for {
		hit, err := s.hits.peek(ctx)
		if s.survive(err) != nil {
			return chainEntry{}, false, err
		}
		if e, err = s.tail.next(ctx, hit); err != nil {
			return chainEntry{}, false, err
		}
		if inTail = e.Position != 0; !inTail && hit.Position == 0 {
			return chainEntry{}, false, nil
		}
		if !inTail {
			if e, err = s.hits.take(ctx); s.survive(err) != nil {
				return chainEntry{}, false, err
			}
		}
		// A batch can come twice. It may have been indexed since the marks were read, or end one of the index's answers.
		if e.Position != 0 && e.batch() != s.last {
			s.last = e.batch()
			return e, inTail, nil
		}
	}
}

// skipTail makes the search go on with the hits alone.
func (s *search) skipTail() { s.tail.sources = nil }
