package redisstore

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// checkEvery is how often a gateway checks in: it looks at its primaries and makes an empty commit.
	checkEvery = 250 * time.Millisecond
	// settleTime is how long Settle waits after a primary has changed. That gives every gateway
	// time to reconnect and check in, and this one time to hear what they found.
	settleTime = 4 * checkEvery

	testimonySize = 4*8 + 1
)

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

// Loss implements store.Store.
func (s *Store) Loss() store.Loss {
	w := s.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lost == 0 {
		return store.Loss{}
	}
	return store.Loss{Found: time.UnixMicro(int64(w.lost)), Open: w.lost > w.accepted, Signs: w.signs}
}

// Accept implements store.Store.
func (s *Store) Accept(ctx context.Context, loss store.Loss) error {
	if !loss.Open {
		return nil
	}
	return s.checkIn(ctx, uint64(loss.Found.UnixMicro()), s.parts()...)
}

// Settle implements store.Store. A new connection may lead to a new server, so it first looks at
// the primaries if there has been one.
func (s *Store) Settle(ctx context.Context) error {
	if s.lookedAt.Load() != s.conns.made.Load() {
		select {
		case <-s.looks.DoChan("", s.lookBriefly):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	wait := time.Until(s.primaries.lastChange().Add(settleTime))
	if wait <= 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lookBriefly keeps a Cluster's node that hangs from holding up the writes to the other nodes.
func (s *Store) lookBriefly() (any, error) {
	ctx, cancel := context.WithTimeout(s.life, checkEvery)
	defer cancel()
	return nil, s.lookAtPrimaries(ctx)
}

// checkIn makes an empty commit on some parts of the store. It bypasses the batcher, where a part
// that does not answer would delay the commits to other parts.
func (s *Store) checkIn(ctx context.Context, accept uint64, parts ...int) error {
	_, err := roundTrip(ctx, s.life, func(ctx context.Context) (struct{}, error) {
		runs := make([]*run, len(parts))
		for i, part := range parts {
			runs[i] = s.encodeCommits(part, nil, accept)
		}
		s.runCommits(ctx, runs)
		return struct{}{}, firstError(runs)
	})
	return err
}

// keepCheckingIn notices a loss, a new primary or a change of replicas while no call does. It
// ignores errors, because the store's callers get the same ones.
func (s *Store) keepCheckingIn() {
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_ = s.lookAtPrimaries(s.life)
			_ = s.checkIn(s.life, 0, s.parts()...)
		case <-s.life.Done():
			return
		}
	}
}
