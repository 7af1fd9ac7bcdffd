package index

import (
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// writer writes a segment. It holds the leaves of one directory at a time.
type writer struct {
	records records
	segment segment
	ttl     time.Duration
	chains  []string

	leaf, directory, head block
	unsent                []store.Write
}

// newWriter returns the writer of a draft. chains must be sorted, and no position may exceed top.
func newWriter(r records, d draft, chains []string, top store.Position) *writer {
	empty := block{top: top, chains: len(chains)}
	return &writer{
		records: r, ttl: d.ttl, chains: chains, leaf: empty, directory: empty, head: empty,
		segment: segment{ID: d.ID, Made: d.Made, Renew: d.Renew, Oldest: top},
	}
}

// add takes entries in order, and drops repeats.
func (w *writer) add(ctx context.Context, e entry) error {
	s := &w.segment
	if s.Postings > 0 && e == w.leaf.last {
		return nil
	}
	s.Postings, s.Oldest, s.Newest = s.Postings+1, min(s.Oldest, e.position), max(s.Newest, e.position)
	if w.leaf.add(e); len(w.leaf.bytes) <= leafBytes-maxEntryBytes {
		return nil
	}
	if w.endLeaf(); s.Leaves%fanOut != 0 {
		return nil
	}
	w.endDirectory()
	return w.send(ctx)
}

func (w *writer) endLeaf() {
	w.end(&w.leaf, leafLevel, w.segment.Leaves)
	w.directory.add(w.leaf.last)
	w.segment.Leaves++
}

func (w *writer) endDirectory() {
	w.end(&w.directory, directoryLevel, (w.segment.Leaves-1)/fanOut)
	w.head.add(w.directory.last)
}

func (w *writer) end(b *block, level byte, number int) {
	w.unsent = append(w.unsent, w.records.put(address{&w.segment, level, number}, b.bytes, w.ttl))
	b.bytes = b.bytes[:0]
}

// send leaves the store's reserve to the calls that are under way.
func (w *writer) send(ctx context.Context) error {
	err := w.records.store.Room()
	if err == nil {
		_, err = w.records.commit(ctx, w.unsent...)
	}
	w.unsent = nil
	return err
}

// finish writes the rest. There must have been an entry.
func (w *writer) finish(ctx context.Context) (segment, error) {
	if len(w.leaf.bytes) > 0 {
		w.endLeaf()
	}
	if len(w.directory.bytes) > 0 {
		w.endDirectory()
	}
	w.head.bytes = slices.Concat(appendChains(nil, w.chains), w.head.bytes)
	w.end(&w.head, headLevel, 0)
	return w.segment, w.send(ctx)
}
