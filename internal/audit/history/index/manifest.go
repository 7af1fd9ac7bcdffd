package index

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	manifestKey = "audit:index"
	// maxTries bounds how often a read or a swap of the manifest starts again because another gateway was quicker.
	maxTries = 200
	// maxPause is the longest wait between two tries of a swap.
	maxPause = 32 * time.Millisecond
	// rewindNotice is how long Find fails after marks have been moved back. A search that read them before
	// that would take the index for complete, and has ended by then.
	rewindNotice = time.Minute
)

var (
	errBusy = errors.New("the search index is being changed too often")
	// errUnchanged is returned by a change of the manifest that finds nothing to do.
	errUnchanged = errors.New("nothing to change")
)

// manifest is the state of the index. It accounts for every other record of the index, from before that is
// written until after it is deleted, so a crash leaves nothing that Tidy cannot find.
type manifest struct {
	Segments []segment `json:"segments,omitempty"`
	// Marks has the marks that have moved lately. They override those in Archive.
	Marks map[string]store.Position `json:"marks,omitempty"`
	// Archive is a segment without postings, whose head has the other marks. None counts as higher than its Newest.
	Archive segment `json:"archive,omitzero"`
	// Drafts are being written, and Garbage is being deleted.
	Drafts  []draft   `json:"drafts,omitempty"`
	Garbage []segment `json:"garbage,omitempty"`
	// Rewound is when marks were last moved back.
	Rewound store.Position `json:"rewound,omitzero"`
}

// lists reports whether a segment is in use.
func (m *manifest) lists(id segmentID) bool {
	return m.Archive.ID == id || slices.ContainsFunc(m.Segments, func(s segment) bool { return s.ID == id })
}

// retire moves some segments to the garbage.
func (m *manifest) retire(which func(segment) bool) {
	m.Segments = slices.DeleteFunc(m.Segments, func(s segment) bool {
		if !which(s) {
			return false
		}
		m.Garbage = append(m.Garbage, s)
		return true
	})
}

// setArchive replaces the archive. The zero segment means none.
func (m *manifest) setArchive(s segment) {
	if m.Archive.ID != 0 {
		m.Garbage = append(m.Garbage, m.Archive)
	}
	m.Archive = s
}

// rewind moves every mark back to before a position, and retires the segments that will be written again.
// A segment that has older postings too stays, and Find drops the repeats.
func (m *manifest) rewind(from, now store.Position) {
	m.retire(func(s segment) bool { return s.Oldest >= from })
	for chain, mark := range m.Marks {
		m.Marks[chain] = min(mark, from-1)
	}
	m.Archive.Newest = min(m.Archive.Newest, from-1)
	if from <= 1 {
		clear(m.Marks)
		m.setArchive(segment{})
	}
	// A draft of the archive has marks from before, so none may be completed.
	m.abandon(func(draft) bool { return true })
	m.Rewound = now
}

func (m *manifest) rewoundLately(now store.Position) bool {
	return m.Rewound != 0 && now < m.Rewound+micros(rewindNotice)
}

func (m *manifest) empty() bool {
	return len(m.Segments)+len(m.Marks)+len(m.Drafts)+len(m.Garbage) == 0 && m.Archive.ID == 0 && m.Rewound == 0
}

func micros(d time.Duration) store.Position { return store.Position(d.Microseconds()) }

// load returns an empty manifest if the store has none.
func (x *Stored) load(ctx context.Context) (*manifest, store.Token, error) {
	record, err := store.GetOne(ctx, x.records.store, manifestKey)
	var m manifest
	if err == nil && record.Exists() {
		m, err = keyring.UnsealValue[manifest](x.records.keys, manifestKey, record.Value)
	}
	if err != nil {
		return nil, store.Absent, fmt.Errorf("reading the search index: %w", err)
	}
	if m.Marks == nil {
		m.Marks = map[string]store.Position{}
	}
	return &m, record.Token, nil
}

// read calls use with the manifest, and again with a newer one if it misses a segment.
func (x *Stored) read(ctx context.Context, use func(*manifest) error) error {
	return x.repairing(ctx, func() error {
		m, _, err := x.load(ctx)
		if err != nil {
			return err
		}
		return use(m)
	})
}

// update is swap for a change that may miss a segment.
func (x *Stored) update(ctx context.Context, change func(*manifest) error) error {
	return x.repairing(ctx, func() error { return x.swap(ctx, change) })
}

// repairing calls work until it misses no segment.
func (x *Stored) repairing(ctx context.Context, work func() error) error {
	for range maxTries {
		err := work()
		missing, ok := errors.AsType[missingError](err)
		if !ok {
			return err
		}
		if err := x.repair(ctx, missing.segment); err != nil {
			return err
		}
	}
	return errBusy
}

// repair deals with a segment that could not be read. Usually it has just been merged and deleted. If the
// manifest still lists it then it is lost, and its postings have to be added again.
func (x *Stored) repair(ctx context.Context, missing segment) error {
	return x.swap(ctx, func(m *manifest) error {
		switch {
		case !m.lists(missing.ID):
			return errUnchanged
		case m.Archive.ID == missing.ID:
			m.rewind(0, x.records.now())
		default:
			m.rewind(missing.Oldest, x.records.now())
		}
		return nil
	})
}

// swap changes the manifest, unless change returns an error. After a conflict it calls change again, after a
// random pause, so that gateways that collided do not collide again.
func (x *Stored) swap(ctx context.Context, change func(*manifest) error) error {
	pause := time.Millisecond
	for range maxTries {
		m, token, err := x.load(ctx)
		if err == nil {
			err = change(m)
		}
		if errors.Is(err, errUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		w := store.Write{Key: manifestKey, If: token}
		if !m.empty() {
			w.Token, w.Value = store.NewToken(), keyring.SealValue(x.records.keys, manifestKey, m)
		}
		if results, err := x.records.commit(ctx, w); err != nil || results[0].Applied {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
			pause = min(2*pause, maxPause)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errBusy
}
