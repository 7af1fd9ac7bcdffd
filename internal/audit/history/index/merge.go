package index

import (
	"container/heap"
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// readAhead is how many leaves of an input a merge reads at a time.
const readAhead = 32

// mergeNext makes the merge that is due, and returns how many postings it read. It returns zero if none is due.
func (x *Stored) mergeNext(ctx context.Context) (int, error) {
	var d draft
	var inputs []segment
	err := x.swap(ctx, func(m *manifest) error {
		if inputs = x.plan(m); len(inputs) == 0 {
			return errUnchanged
		}
		ids := make([]segmentID, len(inputs))
		for i, s := range inputs {
			ids[i] = s.ID
		}
		d = x.begin(m, postingsOf(inputs), ids)
		return nil
	})
	if err != nil || len(inputs) == 0 {
		return 0, err
	}
	return d.Postings, x.complete(ctx, d, func() (segment, error) {
		return merge(ctx, x.records, d, inputs)
	}, func(m *manifest, written segment) error {
		m.retire(func(s segment) bool { return slices.Contains(d.Inputs, s.ID) })
		m.Segments = append(m.Segments, written)
		return nil
	})
}

// merge writes the entries of several segments as one.
func merge(ctx context.Context, r records, d draft, inputs []segment) (segment, error) {
	open, chains, err := openReaders(ctx, r, inputs)
	if err != nil {
		return segment{}, err
	}
	var top store.Position
	for _, s := range inputs {
		top = max(top, s.Newest)
	}
	w := newWriter(r, d, chains, top)
	for heap.Init(&open); len(open) > 0; {
		if err := w.add(ctx, open[0].current); err != nil {
			return segment{}, err
		}
		switch more, err := open[0].advance(ctx); {
		case err != nil:
			return segment{}, err
		case more:
			heap.Fix(&open, 0)
		default:
			heap.Pop(&open)
		}
	}
	return w.finish(ctx)
}

// openReaders returns a reader at the first entry of each segment, and the sorted names of all their chains.
func openReaders(ctx context.Context, r records, segments []segment) (open readers, chains []string, _ error) {
	addresses := make([]address, len(segments))
	for i := range segments {
		addresses[i] = address{segment: &segments[i], level: headLevel}
	}
	values, err := r.get(ctx, addresses)
	if err != nil {
		return nil, nil, err
	}
	heads := make([]head, len(values))
	for i, value := range values {
		if heads[i], err = decodeHead(value); err != nil {
			return nil, nil, err
		}
		chains = append(chains, heads[i].chains...)
	}
	slices.Sort(chains)
	chains = slices.Compact(chains)
	for i, h := range heads {
		in := &reader{records: r, segment: &segments[i], chains: make([]int, len(h.chains))}
		for j, chain := range h.chains {
			in.chains[j], _ = slices.BinarySearch(chains, chain)
		}
		if _, err := in.advance(ctx); err != nil {
			return nil, nil, err
		}
		open = append(open, in)
	}
	return open, chains, nil
}

// reader goes through the entries of a segment.
type reader struct {
	current entry
	records records
	segment *segment
	// chains has, for each of the segment's chains, its index in the merged segment.
	chains []int

	nextLeaf int      // the first that has not been fetched
	leaves   [][]byte // fetched, and not yet decoded
	entries  []entry  // of the current leaf
	next     int      // an index into entries
}

// advance moves to the next entry, and reports false if there is none.
func (r *reader) advance(ctx context.Context) (_ bool, err error) {
	if r.next == len(r.entries) {
		if err := r.fetch(ctx); err != nil || len(r.leaves) == 0 {
			return false, err
		}
		if r.entries, err = decodeBlock(r.entries[:0], r.leaves[0], len(r.chains)); err != nil {
			return false, err
		}
		r.leaves, r.next = r.leaves[1:], 0
	}
	r.current = r.entries[r.next]
	r.current.chain = r.chains[r.current.chain]
	r.next++
	return true, nil
}

// fetch reads more leaves, if those that it read before are used up and the segment has more.
func (r *reader) fetch(ctx context.Context) (err error) {
	if len(r.leaves) > 0 || r.nextLeaf == r.segment.Leaves {
		return nil
	}
	var addresses []address
	for ; r.nextLeaf < r.segment.Leaves && len(addresses) < readAhead; r.nextLeaf++ {
		addresses = append(addresses, address{r.segment, leafLevel, r.nextLeaf})
	}
	r.leaves, err = r.records.get(ctx, addresses)
	return err
}

// readers is a heap.Interface, by current entry.
type readers []*reader

func (h readers) Len() int           { return len(h) }
func (h readers) Less(i, j int) bool { return h[i].current.before(h[j].current) }
func (h readers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *readers) Push(r any)        { *h = append(*h, r.(*reader)) }

func (h *readers) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
