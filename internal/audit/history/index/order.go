package index

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// Validate returns an error if the stretch runs backwards, or has a posting outside its bounds.
func (s Stretch) Validate() error {
	if s.After < 0 || s.Last < s.After || s.Last > store.MaxNumber {
		return fmt.Errorf("a stretch cannot run from position %d to %d", s.After, s.Last)
	}
	for _, p := range s.Postings {
		if p.Position <= s.After || p.Position > s.Last {
			return fmt.Errorf("position %d is outside the stretch from %d to %d", p.Position, s.After, s.Last)
		}
	}
	return nil
}

// Sorted returns a copy of the postings without repeats, ordered by term and then the newest first.
func (s Stretch) Sorted() []Posting {
	postings := slices.Clone(s.Postings)
	slices.SortFunc(postings, func(a, b Posting) int {
		if a.Term != b.Term {
			return cmp.Compare(a.Term, b.Term)
		}
		return cmp.Compare(b.Position, a.Position)
	})
	return slices.Compact(postings)
}

// Top returns the highest position that the span may select.
func (s Span) Top() store.Position {
	if s.Newest == (Batch{}) {
		return store.MaxNumber
	}
	return min(s.Newest.Position, store.MaxNumber)
}

// Select returns the batches that the span selects, without repeats and the newest first. It reuses the slice.
func (s Span) Select(batches []Batch) []Batch {
	batches = slices.DeleteFunc(batches, func(b Batch) bool {
		return b.Position < s.Oldest || s.Newest != (Batch{}) && newestFirst(b, s.Newest) < 0
	})
	slices.SortFunc(batches, newestFirst)
	batches = slices.Compact(batches)
	return batches[:min(len(batches), s.Limit)]
}

func newestFirst(a, b Batch) int {
	if a.Position != b.Position {
		return cmp.Compare(b.Position, a.Position)
	}
	return cmp.Compare(b.Chain, a.Chain)
}
