package audit

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// hitsAtOnce is how many batches the index is asked for at a time, for each term.
	hitsAtOnce = 128
	// batchesAtOnce is how many of those batches are read together.
	batchesAtOnce = 32
)

// clause is a condition on a batch: it must hold one of these terms.
type clause []index.Term

// hits reads the batches that meet all of some clauses according to the index, the newest first. It may also
// give some that meet only one of them, and may give a batch twice in a row.
type hits struct {
	index   index.Index
	store   store.Store
	clauses []clause
	// span is what the index has not been asked about yet, unless ended is set.
	span  index.Span
	ended bool
	// asked counts the questions to the index.
	asked int

	// found are the batches that come next. Those that have been read are in data, with nil if they have expired.
	found []index.Batch
	data  map[index.Batch][]byte
}

// peek returns the next batch, or the zero one if there is none.
func (h *hits) peek(ctx context.Context) (index.Batch, error) {
	for len(h.found) == 0 {
		if h.ended {
			return index.Batch{}, nil
		}
		if err := h.ask(ctx); err != nil {
			return index.Batch{}, err
		}
	}
	return h.found[0], nil
}

// take returns the batch that peek has named, or the zero entry if it has expired.
func (h *hits) take(ctx context.Context) (chainEntry, error) {
	b := h.found[0]
	if _, read := h.data[b]; !read {
		if err := h.read(ctx, h.found[:min(len(h.found), batchesAtOnce)]); err != nil {
			return chainEntry{}, err
		}
	}
	if h.found = h.found[1:]; h.data[b] == nil {
		return chainEntry{}, nil
	}
	return chainEntry{store.Entry{Position: b.Position, Data: h.data[b]}, b.Chain}, nil
}

func (h *hits) read(ctx context.Context, batches []index.Batch) error {
	h.data = make(map[index.Batch][]byte, len(batches))
	for _, b := range batches {
		h.data[b] = nil
	}
	return readBatches(ctx, h.store, batches, func(e chainEntry) error {
		h.data[e.batch()] = e.Data
		return nil
	})
}

// ask asks the index for the next batches. The rarest clause sets the pace, and the others rule out what they can.
func (h *hits) ask(ctx context.Context) error {
	h.span.Limit = hitsAtOnce
	lists, err := h.index.Find(ctx, h.span, slices.Concat(h.clauses...)...)
	if err != nil {
		return err
	}
	answers := make([]clauseHits, len(h.clauses))
	for i, c := range h.clauses {
		answers[i], lists = unite(lists[:len(c)]), lists[len(c):]
	}
	rarest := slices.MinFunc(answers, func(a, b clauseHits) int {
		if order := inLogOrder(a.reach, b.reach); order != 0 {
			return order
		}
		return len(a.batches) - len(b.batches)
	})
	for _, b := range rarest.batches {
		// The last batch always stays, so that a reader has a place to stop at.
		if b == rarest.reach || !slices.ContainsFunc(answers, func(a clauseHits) bool { return a.rulesOut(b) }) {
			h.found = append(h.found, b)
		}
	}
	h.ended, h.span.Newest, h.asked = rarest.reach.Position == 0, rarest.reach, h.asked+1
	return nil
}

// clauseHits has every batch that meets a clause, the newest first, down to and including reach. A reach of zero
// means that there are no more.
type clauseHits struct {
	batches []index.Batch
	reach   index.Batch
}

func newestFirst(a, b index.Batch) int { return inLogOrder(b, a) }

// unite joins the index's lists for the terms of one clause.
func unite(lists [][]index.Batch) (c clauseHits) {
	for _, list := range lists {
		if len(list) == hitsAtOnce && inLogOrder(list[len(list)-1], c.reach) > 0 {
			c.reach = list[len(list)-1]
		}
	}
	c.batches = slices.DeleteFunc(slices.Concat(lists...), func(b index.Batch) bool { return inLogOrder(b, c.reach) < 0 })
	slices.SortFunc(c.batches, newestFirst)
	c.batches = slices.Compact(c.batches)
	return c
}

func (c clauseHits) rulesOut(b index.Batch) bool {
	_, has := slices.BinarySearchFunc(c.batches, b, newestFirst)
	return !has && inLogOrder(b, c.reach) >= 0
}

// readBatches visits each of some batches that has not expired, in any order. It takes one round trip for each
// chain and each store.EntriesBytes.
func readBatches(ctx context.Context, s store.Store, batches []index.Batch, visit func(chainEntry) error) error {
	positions := map[string][]store.Position{}
	for _, b := range batches {
		positions[b.Chain] = append(positions[b.Chain], b.Position)
	}
	for chain, at := range positions {
		slices.Sort(at)
		for at = slices.Compact(at); len(at) > 0; {
			entries, err := s.Entries(ctx, logName(chain), at...)
			if err != nil {
				return err
			}
			for _, e := range entries {
				if e.Position == 0 {
					continue
				}
				if err := visit(chainEntry{e, chain}); err != nil {
					return err
				}
			}
			at = at[len(entries):]
		}
	}
	return nil
}
