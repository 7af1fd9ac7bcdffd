package postgres

import (
	"encoding/binary"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// rowPostings is the most positions in one row of the index.
	rowPostings = 256
	// Positions are cut into slots of slotWidth, about 17 seconds. Those of a row are all in one slot, which
	// bounds how far above a position a search must look for rows that reach down to it.
	slotWidth = 1 << 24
)

// slotEnd returns the first position after the slot of p.
func slotEnd(p store.Position) store.Position { return p - p%slotWidth + slotWidth }

// postingRow has several postings of one term, so that a term that is in every batch takes few rows.
type postingRow struct {
	term           index.Term
	newest, oldest store.Position
	// gaps has a varint for each position after the newest: how much lower it is than the one before.
	gaps []byte
}

// packPostings takes postings in the order of index.Stretch.Sorted.
func packPostings(postings []index.Posting) (rows []postingRow) {
	count := 0
	for _, p := range postings {
		if len(rows) > 0 && count < rowPostings {
			if r := &rows[len(rows)-1]; r.term == p.Term && slotEnd(r.newest) == slotEnd(p.Position) {
				r.gaps, r.oldest = binary.AppendUvarint(r.gaps, uint64(r.oldest-p.Position)), p.Position
				count++
				continue
			}
		}
		rows, count = append(rows, postingRow{term: p.Term, newest: p.Position, oldest: p.Position, gaps: []byte{}}), 1
	}
	return rows
}

func (r postingRow) appendBatches(batches []index.Batch, chain string) []index.Batch {
	for position, gaps := r.newest, r.gaps; ; {
		batches = append(batches, index.Batch{Position: position, Chain: chain})
		gap, size := binary.Uvarint(gaps)
		if size <= 0 {
			return batches
		}
		position, gaps = position-store.Position(gap), gaps[size:]
	}
}
