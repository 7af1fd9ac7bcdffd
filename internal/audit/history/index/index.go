// Package index says which batches of the audit log hold a value. It knows a value only by its keyed
// digest, so someone with a copy of the index can neither read the values nor test guesses of them.
package index

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/store"
)

// Term is the first 64 bits of a value's keyed digest. Two values may share one, so a reader must check
// what it finds.
type Term uint64

// Batch names one entry of the audit log.
type Batch struct {
	Position store.Position
	Chain    string
}

// Posting says that a batch holds a term.
type Posting struct {
	Term     Term
	Position store.Position
}

// Stretch has the postings of one chain's batches after the position After, up to and including Last.
// They may be in any order.
type Stretch struct {
	Chain       string
	After, Last store.Position
	Postings    []Posting
}

// Span selects batches, in the order of the log: by position, then by chain.
type Span struct {
	// Newest is the last batch that is selected. Zero means that there is no such bound.
	Newest Batch
	// Oldest is the lowest position that is selected.
	Oldest store.Position
	Limit  int
}

// ErrMoved means that a stretch does not begin at its chain's mark, because another gateway has indexed
// it, or because an earlier Add that returned an error had taken effect.
var ErrMoved = errors.New("the index has moved on")

// Index is safe for concurrent use, and for several gateways at once.
type Index interface {
	// Marks returns, for each chain, the position up to which it is indexed. A chain that is not listed
	// has the mark zero. A Find that begins after Marks has returned sees everything up to those marks.
	Marks(ctx context.Context) (map[string]store.Position, error)

	// Add indexes a stretch and moves its chain's mark to Last, both or neither. It returns ErrMoved unless
	// the mark is After.
	Add(ctx context.Context, s Stretch) error

	// Find returns, for each term, the batches in the span that hold it, the newest first. A list is
	// shorter than the limit only if there are no more.
	Find(ctx context.Context, span Span, terms ...Term) ([][]Batch, error)

	// Tidy does the index's upkeep, and is called every few seconds. It frees what lies before the position
	// expired, in its own time, and forgets the marks that do.
	Tidy(ctx context.Context, expired store.Position) error
}
