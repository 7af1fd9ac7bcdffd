package index

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// ErrLost means that the store has lost a part of the index. The marks have been moved back, so that the
// part is indexed again.
var ErrLost = errors.New("the store has lost a part of the search index, which is being rebuilt")

// Stored is the Index in a store.Store.
//
// Postings are kept in segments, which are sorted and never changed. Each Add makes one, and Tidy merges
// them, so that there are a few dozen. One record, the manifest, lists the segments and the marks, and
// every change to the index is a compare-and-swap of it.
type Stored struct {
	records   records
	retention time.Duration
	// archive is the last archive of marks that was read.
	archive atomic.Pointer[loadedArchive]
}

var _ Index = (*Stored)(nil)

// New returns the index in a store. retention is that of the audit log, and zero means forever.
func New(s store.Store, keys *keyring.Keyring, retention time.Duration) *Stored {
	return &Stored{records: records{s, keys}, retention: retention}
}

// Marks implements Index.
func (x *Stored) Marks(ctx context.Context) (marks map[string]store.Position, _ error) {
	err := x.read(ctx, func(m *manifest) (err error) {
		marks, err = x.allMarks(ctx, m)
		return err
	})
	return marks, err
}

// Add implements Index. It returns store.ErrFull while the store has only its reserve left.
func (x *Stored) Add(ctx context.Context, s Stretch) error {
	if err := errors.Join(s.Validate(), x.records.store.Room()); err != nil {
		return err
	}
	moveMark := func(m *manifest) error {
		err := x.checkMark(ctx, m, s)
		m.Marks[s.Chain] = s.Last
		return err
	}
	if err := x.catchUp(ctx); err != nil {
		return err
	}
	if len(s.Postings) == 0 {
		return x.update(ctx, moveMark)
	}

	postings := s.Sorted()
	var d draft
	err := x.update(ctx, func(m *manifest) error {
		d = x.begin(m, len(postings), nil)
		return x.checkMark(ctx, m, s)
	})
	if err != nil {
		return err
	}
	return x.complete(ctx, d, func() (segment, error) {
		w := newWriter(x.records, d, []string{s.Chain}, s.Last)
		for _, p := range postings {
			if err := w.add(ctx, entry{term: p.Term, position: p.Position}); err != nil {
				return segment{}, err
			}
		}
		return w.finish(ctx)
	}, func(m *manifest, written segment) error {
		m.Segments = append(m.Segments, written)
		return moveMark(m)
	})
}

// checkMark returns ErrMoved unless a stretch begins at its chain's mark.
func (x *Stored) checkMark(ctx context.Context, m *manifest, s Stretch) error {
	mark, recent := m.Marks[s.Chain]
	if !recent {
		archived, err := x.archived(ctx, m)
		if err != nil {
			return err
		}
		mark = min(archived[s.Chain], m.Archive.Newest)
	}
	if mark != s.After {
		return ErrMoved
	}
	return nil
}

// Find implements Index. It returns ErrLost for a minute after a loss has been found.
func (x *Stored) Find(ctx context.Context, span Span, terms ...Term) ([][]Batch, error) {
	if span.Limit < 1 {
		return nil, store.ErrLimit
	}
	s := newSearch(x.records, span, terms)
	err := x.read(ctx, func(m *manifest) error {
		if m.rewoundLately(x.records.now()) {
			return ErrLost
		}
		return s.run(ctx, m.Segments)
	})
	if err != nil {
		return nil, err
	}
	return s.found, nil
}
