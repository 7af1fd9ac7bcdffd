package redisstore

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
)

// testimonySize is the length of an answer of witness.lua.
const testimonySize = 4*8 + 1

// witness remembers what Redis has acknowledged, so that each commit can check that it is still
// there. witness.lua makes the check, for the part of the store that the commit goes to.
//
// A part keeps a version, which counts the commits that matter, and a mark for each gateway,
// which is the time of that gateway's last such commit. Writes are missing if either is lower
// than the gateway has seen it. The version shows the loss of other gateways' writes, until new
// commits raise it again. The mark shows the loss of the gateway's own, whatever others do.
//
// A part also keeps the times of the latest loss and of the latest accepted loss. They only rise,
// and each commit carries them both ways, so they spread to every part and every gateway.
type witness struct {
	id uint64

	mu             sync.Mutex
	seen           [whole + 1]progress
	lost, accepted uint64
	signs          int
}

// progress is how far a part of the store has come. A loss lowers the version but raises the
// mark, so of two values the later one has the higher mark, or else the higher version.
type progress struct{ mark, version uint64 }

func newWitness() *witness { return &witness{id: rand.Uint64()} }

// question returns the argument for witness.lua. accept is the time of a loss to accept, or zero.
func (w *witness) question(part int, matters bool, accept uint64) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := make([]byte, 0, 5*8+1)
	for _, number := range [...]uint64{w.id, w.seen[part].mark, w.seen[part].version, w.lost, max(w.accepted, accept)} {
		q = binary.BigEndian.AppendUint64(q, number)
	}
	if matters {
		return append(q, 1)
	}
	return append(q, 0)
}

// hear takes in an answer of witness.lua, and reports whether writes were missing. A commit that
// the replicas did not confirm was never acknowledged, so it is not expected to last.
func (w *witness) hear(part int, testimony []byte, confirmed bool) (missing bool) {
	number := func(i int) uint64 { return binary.BigEndian.Uint64(testimony[8*i:]) }
	now, lost, accepted := progress{mark: number(0), version: number(1)}, number(2), number(3)
	missing = testimony[testimonySize-1] == 1

	w.mu.Lock()
	defer w.mu.Unlock()
	if missing || lost > w.lost {
		w.signs++
	}
	w.lost, w.accepted = max(w.lost, lost), max(w.accepted, accepted)
	if seen := w.seen[part]; confirmed && (now.mark > seen.mark || now.mark == seen.mark && now.version > seen.version) {
		w.seen[part] = now
	}
	return missing
}

// anyUnused reports whether one of the parts has never had a commit that matters.
func (w *witness) anyUnused(parts []int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(parts, func(part int) bool { return w.seen[part].version == 0 })
}
