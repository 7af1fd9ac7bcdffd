package embedded

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	maxQueue      = 1024
	maxGroupBytes = 1 << 20
	maxEnds       = 1024
	commitTimeout = 10 * time.Second
)

var errSlow = fmt.Errorf("the disk did not finish a write within %v", commitTimeout)

// request is a change that waits for the writer.
type request struct {
	ctx    context.Context // ends when the caller stops waiting
	change func(*group) error
	done   chan error
}

// group is a set of changes that share one fsync. Each change sees the ones before it.
type group struct {
	batch    *pebble.Batch
	clock    *clock
	ends     map[string]store.Position // of the logs appended to
	garbage  uint64                    // bytes deleted
	expiring int                       // records that were given an expiry
	// requests counts the changes that callers wait for, and lazy those among them that need no fsync.
	requests, lazy int
	// storedEnds is Store.ends. A group may delete from it but not add to it, because the
	// group's commit may still fail.
	storedEnds map[string]store.Position
}

// submit hands a change to the writer. It returns once the change, and every earlier change
// that it could see, is durable. Lazy batches are the exception.
func (s *Store) submit(ctx context.Context, change func(*group) error) error {
	full := s.disk.full()
	if err := context.Cause(full); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commitTimeout, errSlow)
	defer cancel()
	r := &request{ctx: ctx, change: change, done: make(chan error, 1)}
	for queue := s.queue; ; {
		select {
		case queue <- r:
			queue = nil
		case err := <-r.done:
			return err
		case <-full.Done():
			return context.Cause(full)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.life.Done():
			return errClosed
		}
	}
}

// write is the only goroutine that changes the database.
func (s *Store) write() {
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	var garbage uint64
	for s.life.Err() == nil {
		var report chan<- uint64
		if garbage > 0 {
			report = s.garbage
		}
		select {
		case r := <-s.queue:
			runtime.Gosched() // callers that are ready to run share this fsync
			garbage += s.serve(r)
		case <-sweep.C:
			freed, pause := s.sweep()
			garbage += freed
			sweep.Reset(pause)
		case report <- garbage:
			garbage = 0
		case <-s.life.Done():
		}
	}
}

// serve commits a request together with those queued behind it. A change fails only if the
// database cannot be read, and then the whole group fails.
func (s *Store) serve(first *request) (garbage uint64) {
	var served []*request
	garbage, err := s.update(func(g *group) error {
		for r := first; ; r = <-s.queue {
			if r.ctx.Err() == nil {
				served = append(served, r)
				g.requests++
				if err := r.change(g); err != nil {
					return err
				}
			}
			if len(s.queue) == 0 || len(served) >= maxQueue || g.batch.Len() >= maxGroupBytes {
				return nil
			}
		}
	})
	for _, r := range served {
		r.done <- err
	}
	return garbage
}

// update calls fill to build a group, makes the group durable unless all of it is lazy, and only
// then shows it to readers.
func (s *Store) update(fill func(*group) error) (garbage uint64, err error) {
	g := &group{batch: s.db.NewIndexedBatch(), clock: &s.clock, ends: map[string]store.Position{}, storedEnds: s.ends}
	defer func() { _ = g.batch.Close() }() // fails only when closed twice
	if err := fill(g); err != nil || g.batch.Empty() {
		return 0, err
	}
	now := s.now()
	if err := g.batch.Set(clockKey, appendNumber(nil, now), nil); err != nil {
		return 0, err
	}
	durable := g.lazy == 0 || g.lazy < g.requests
	if err := g.batch.Commit(&pebble.WriteOptions{Sync: durable}); err != nil {
		clear(s.ends) // the batch may or may not have been stored
		return 0, err
	}
	if durable {
		s.witness.noteCommit(s.db, now)
	}
	s.views.publish(s.db.NewSnapshot())
	s.sweepDebt += g.expiring
	if len(s.ends) > maxEnds {
		clear(s.ends)
	}
	for log, last := range g.ends {
		s.ends[log] = last
		s.signals.notify(log)
	}
	return g.garbage, nil
}
