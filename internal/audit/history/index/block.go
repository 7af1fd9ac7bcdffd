package index

import (
	"encoding/binary"
	"errors"
	"sort"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// leafBytes is the most that a leaf holds. With its seal and Redis's headers it then just fits into
	// 2 KiB, which is one of the sizes that Redis allocates.
	leafBytes = 1960
	// maxEntryBytes is the longest encoding of an entry.
	maxEntryBytes = binary.MaxVarintLen64 + 8 + binary.MaxVarintLen32
)

var errMalformed = errors.New("a record of the search index is malformed")

// mostLeaves returns an upper bound of the leaves that some postings fill.
func mostLeaves(postings int) int {
	const fewest = leafBytes/maxEntryBytes - 2
	return (postings + fewest - 1) / fewest
}

// entry is a posting in a segment. chain is an index into the segment's chains, which are sorted.
type entry struct {
	term     Term
	position store.Position
	chain    int
}

// before is the order of a segment: by term, and then the newest batch first.
func (e entry) before(other entry) bool {
	switch {
	case e.term != other.term:
		return e.term < other.term
	case e.position != other.position:
		return e.position > other.position
	}
	return e.chain > other.chain
}

// seek returns the index of the first entry that has a term at or below a position, or comes after those.
func seek(entries []entry, term Term, top store.Position) int {
	return sort.Search(len(entries), func(i int) bool {
		return entries[i].term > term || entries[i].term == term && entries[i].position <= top
	})
}

// block encodes entries in order, as varints. It begins with a position that none exceeds. Each entry then has
//   - how much higher its term is than the one before;
//   - how much lower its position is than the one before if the term is the same, and else than the block's;
//   - its chain, unless the segment has only one.
type block struct {
	top    store.Position
	chains int
	bytes  []byte
	last   entry
}

func (b *block) add(e entry) {
	if len(b.bytes) == 0 {
		b.bytes, b.last = binary.AppendUvarint(b.bytes, uint64(b.top)), entry{position: b.top}
	}
	from := b.top
	if e.term == b.last.term {
		from = b.last.position
	}
	b.bytes = binary.AppendUvarint(b.bytes, uint64(e.term-b.last.term))
	b.bytes = binary.AppendUvarint(b.bytes, uint64(from-e.position))
	if b.chains > 1 {
		b.bytes = binary.AppendUvarint(b.bytes, uint64(e.chain))
	}
	b.last = e
}

// decodeBlock appends the entries of a block to a slice. A block has at least one.
func decodeBlock(entries []entry, data []byte, chains int) ([]entry, error) {
	d := decoder{data: data}
	top := store.Position(d.number())
	for e := (entry{position: top}); ; {
		if step := Term(d.number()); step != 0 {
			e.term, e.position = e.term+step, top
		}
		e.position -= store.Position(d.number())
		if chains > 1 {
			e.chain = int(d.number())
		}
		if d.failed || e.chain < 0 || e.chain >= chains {
			return nil, errMalformed
		}
		if entries = append(entries, e); len(d.data) == 0 {
			return entries, nil
		}
	}
}

// head is the root of a segment.
type head struct {
	chains []string
	// directories has the last entry of each.
	directories []entry
}

func appendChains(b []byte, chains []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(chains)))
	for _, chain := range chains {
		b = append(binary.AppendUvarint(b, uint64(len(chain))), chain...)
	}
	return b
}

func decodeHead(data []byte) (h head, err error) {
	d := decoder{data: data}
	for n := d.number(); n > 0 && !d.failed; n-- {
		h.chains = append(h.chains, d.text())
	}
	h.directories, err = decodeBlock(nil, d.data, len(h.chains))
	return h, err
}

// decoder reads varints. After a failure it has no data left.
type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) text() string {
	size := d.number()
	if size > uint64(len(d.data)) {
		*d = decoder{failed: true}
		return ""
	}
	text := string(d.data[:size])
	d.data = d.data[size:]
	return text
}
