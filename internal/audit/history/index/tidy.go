package index

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// One Tidy begins no more merges once it has made maxMerges, or merged maxMerge postings.
	maxMerges = 32
	// One round of freeing takes on no more segments once it has maxFreed records.
	maxFreed = 32 << 10
)

// Tidy implements Index. It writes nothing if there is nothing to do, and only frees while the store is full.
func (x *Stored) Tidy(ctx context.Context, expired store.Position) error {
	err := x.free(ctx, func(m *manifest) {
		m.retire(func(s segment) bool { return s.Newest < expired })
		maps.DeleteFunc(m.Marks, func(_ string, mark store.Position) bool { return mark < expired })
		if m.Archive.Newest < expired {
			m.setArchive(segment{})
		}
	})
	if err != nil || x.records.store.Room() != nil {
		return err
	}
	return x.compact(ctx, expired)
}

// catchUp does Tidy's work if stretches come so quickly that the manifest would grow large before the next Tidy.
func (x *Stored) catchUp(ctx context.Context) error {
	m, _, err := x.load(ctx)
	if err != nil || len(x.plan(m)) < maxInputs && len(m.Marks) <= 2*maxRecentMarks {
		return err
	}
	return x.compact(ctx, 0)
}

// compact archives marks and merges segments.
func (x *Stored) compact(ctx context.Context, expired store.Position) error {
	err := x.archiveMarks(ctx, expired)
	for merges, merged := 0, 0; err == nil && merges < maxMerges && merged < maxMerge; merges++ {
		var postings int
		err = x.repairing(ctx, func() (err error) {
			postings, err = x.mergeNext(ctx)
			return err
		})
		if err == nil {
			err = x.free(ctx, func(*manifest) {})
		}
		if merged += postings; postings == 0 {
			break
		}
	}
	return err
}

// free calls retire to take things out of use, and then deletes some of the garbage.
func (x *Stored) free(ctx context.Context, retire func(*manifest)) error {
	var garbage []segment
	err := x.swap(ctx, func(m *manifest) error {
		now, segments, marks, rewound := x.records.now(), len(m.Garbage), len(m.Marks), m.Rewound
		retire(m)
		m.abandon(func(d draft) bool { return d.Made+micros(draftLife) < now })
		if !m.rewoundLately(now) {
			m.Rewound = 0
		}
		if garbage = m.Garbage; len(garbage) == segments && len(m.Marks) == marks && m.Rewound == rewound {
			return errUnchanged
		}
		return nil
	})
	if err != nil || len(garbage) == 0 {
		return err
	}

	var addresses []address
	freed := map[segmentID]bool{}
	for i := 0; i < len(garbage) && len(addresses) < maxFreed; i++ {
		addresses, freed[garbage[i].ID] = append(addresses, garbage[i].addresses()...), true
	}
	if err := x.records.remove(ctx, addresses); err != nil {
		return err
	}
	return x.swap(ctx, func(m *manifest) error {
		m.Garbage = slices.DeleteFunc(m.Garbage, func(s segment) bool { return freed[s.ID] })
		return nil
	})
}

// ReplacedBy returns another index, whose Tidy also empties this one, a part at a time.
func (x *Stored) ReplacedBy(other Index) Index { return replacement{other, x} }

type replacement struct {
	Index
	old *Stored
}

func (r replacement) Tidy(ctx context.Context, expired store.Position) error {
	err := r.old.free(ctx, func(m *manifest) {
		if len(m.Segments)+len(m.Marks) > 0 || m.Archive.ID != 0 {
			m.rewind(0, r.old.records.now())
		}
	})
	return errors.Join(err, r.Index.Tidy(ctx, expired))
}
