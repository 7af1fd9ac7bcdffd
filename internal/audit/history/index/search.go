package index

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// search is one Find. It looks for several terms in several segments at once, a level at a time, so one
// term takes three round trips.
type search struct {
	records records
	span    Span
	terms   []Term
	// found has the best batches so far, for each term.
	found [][]Batch
	// done has the segments that have been searched, so that a search that races with a merge keeps its work.
	done  map[segmentID]bool
	heads map[segmentID]head
}

// probe is the search for one term in one segment.
type probe struct {
	term int // an index into terms
	next address
}

func newSearch(r records, span Span, terms []Term) *search {
	return &search{
		records: r, span: span, terms: terms, found: make([][]Batch, len(terms)),
		done: map[segmentID]bool{}, heads: map[segmentID]head{},
	}
}

// run searches the newest segments first, because their batches can make the older ones needless.
func (s *search) run(ctx context.Context, segments []segment) error {
	segments = slices.DeleteFunc(slices.Clone(segments), func(seg segment) bool {
		return s.done[seg.ID] || seg.Newest < s.span.Oldest || seg.Oldest > s.span.Top()
	})
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(b.Newest, a.Newest) })
	for some := range slices.Chunk(segments, max(1, maxRecords/max(1, len(s.terms)))) {
		for probes := range slices.Chunk(s.probes(some), maxRecords) {
			for len(probes) > 0 {
				var err error
				if probes, err = s.step(ctx, probes); err != nil {
					return err
				}
			}
		}
		for _, seg := range some {
			s.done[seg.ID] = true
		}
		clear(s.heads)
	}
	return nil
}

func (s *search) probes(segments []segment) (probes []probe) {
	for i := range segments {
		for term := range s.terms {
			if s.wants(term, segments[i].Newest) {
				probes = append(probes, probe{term, address{segment: &segments[i], level: headLevel}})
			}
		}
	}
	return probes
}

// wants reports whether a batch at or below a position could be in a term's answer.
func (s *search) wants(term int, position store.Position) bool {
	found := s.found[term]
	return position >= s.span.Oldest && (len(found) < s.span.Limit || position >= found[len(found)-1].Position)
}

// step reads the next record of each probe, and returns the probes that have further to go.
func (s *search) step(ctx context.Context, probes []probe) (further []probe, _ error) {
	var addresses []address
	waiting := map[address][]int{}
	for _, p := range probes {
		if waiting[p.next] == nil {
			addresses = append(addresses, p.next)
		}
		waiting[p.next] = append(waiting[p.next], p.term)
	}
	values, err := s.records.get(ctx, addresses)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for i, a := range addresses {
		if entries, err = s.decode(entries[:0], a, values[i]); err != nil {
			return nil, err
		}
		for _, term := range waiting[a] {
			if next, ok := s.visit(term, a, entries); ok {
				further = append(further, probe{term, next})
			}
		}
	}
	return further, nil
}

func (s *search) decode(entries []entry, a address, value []byte) ([]entry, error) {
	if a.level != headLevel {
		return decodeBlock(entries, value, len(s.heads[a.segment.ID].chains))
	}
	h, err := decodeHead(value)
	s.heads[a.segment.ID] = h
	return append(entries, h.directories...), err
}

// visit looks for a term in the entries of a record, and returns the record to go on with, if any.
func (s *search) visit(term int, a address, entries []entry) (address, bool) {
	at := seek(entries, s.terms[term], s.span.Top())
	switch a.level {
	case headLevel:
		return address{a.segment, directoryLevel, at}, at < len(entries)
	case directoryLevel:
		return address{a.segment, leafLevel, a.number*fanOut + at}, at < len(entries)
	}
	chains, found := s.heads[a.segment.ID].chains, s.found[term]
	for ; at < len(entries) && entries[at].term == s.terms[term] && s.wants(term, entries[at].position); at++ {
		found = append(found, Batch{Position: entries[at].position, Chain: chains[entries[at].chain]})
	}
	if len(found) > len(s.found[term]) {
		s.found[term] = s.span.Select(found)
	}
	more := at == len(entries) && a.number+1 < a.segment.Leaves && s.wants(term, entries[at-1].position)
	return address{a.segment, leafLevel, a.number + 1}, more
}
