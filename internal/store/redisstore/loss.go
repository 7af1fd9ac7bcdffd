package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// checkEvery is how often a gateway checks in: it looks at its primaries and makes an empty commit.
	checkEvery = 250 * time.Millisecond
	// checkAgain is the pause after a check-in has failed. It is short, so that a Redis that has
	// restarted is checked before a new gateway can start on it.
	checkAgain = 50 * time.Millisecond
	// settleTime is how long Settle waits after a primary has changed. That gives every gateway
	// time to reconnect and check in, and this one time to hear what they found.
	settleTime = 4 * checkEvery
)

// Loss implements store.Store.
func (s *Store) Loss() store.Loss {
	w := s.committer.witness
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
	return s.committer.checkIn(ctx, uint64(loss.Found.UnixMicro()), s.servers.parts()...)
}

// Settle implements store.Store.
func (s *Store) Settle(ctx context.Context) error { return s.servers.settle(ctx) }

// settle waits until settleTime after the last change of a primary. A new connection may lead to a
// new server, so it first looks at the primaries if there has been one.
func (s *servers) settle(ctx context.Context) error {
	if s.lookedAt.Load() != s.conns.made.Load() {
		select {
		case <-s.looks.DoChan("", s.lookBriefly):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return pause(ctx, time.Until(s.primaries.lastChange().Add(settleTime)))
}

func pause(ctx context.Context, wait time.Duration) error {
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
func (s *servers) lookBriefly() (any, error) {
	ctx, cancel := context.WithTimeout(s.life, checkEvery)
	defer cancel()
	return nil, s.lookAtPrimaries(ctx)
}

// checkIn makes an empty commit on some parts of the store. It bypasses the batcher, where a part
// that does not answer would delay the commits to other parts.
func (cm *committer) checkIn(ctx context.Context, accept uint64, parts ...int) error {
	_, err := roundTrip(ctx, cm.servers.life, func(ctx context.Context) (struct{}, error) {
		runs := make([]*run, len(parts))
		for i, part := range parts {
			runs[i] = cm.encodeCommits(part, nil, accept)
		}
		cm.runCommits(ctx, runs)
		return struct{}{}, firstError(runs)
	})
	return err
}

// join makes the first check-in. An empty store may have been emptied only a moment ago, so if
// other clients are connected, it gives them time to say so and to write back their keys. If it
// fails, a later check-in or the first commit tells of a loss.
func (cm *committer) join(ctx context.Context) {
	parts := cm.servers.parts()
	if cm.checkIn(ctx, 0, parts...) == nil && cm.servers.hasOthers.Load() && cm.witness.anyUnused(parts) && pause(ctx, 2*checkEvery) == nil {
		_ = cm.checkIn(ctx, 0, parts...)
	}
}

// keepCheckingIn notices a loss, a new primary or a change of replicas while no call does. It
// reports no errors, because the store's callers get the same ones.
func (cm *committer) keepCheckingIn() {
	for wait := checkEvery; pause(cm.servers.life, wait) == nil; {
		wait = checkEvery
		if errors.Join(cm.servers.lookAtPrimaries(cm.servers.life), cm.checkIn(cm.servers.life, 0, cm.servers.parts()...)) != nil {
			wait = checkAgain
		}
	}
}
