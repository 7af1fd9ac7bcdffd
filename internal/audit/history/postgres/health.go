package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"
)

const (
	// probeTime is how long the server may take over a trivial query before it counts as away.
	probeTime = 3 * time.Second
	// recheckTime is how long a caller waits to learn whether a database that was away is back.
	recheckTime = 200 * time.Millisecond
)

var errNotProbed = errors.New("it has not answered yet")

// health knows whether a database is usable, so that no caller has to wait for a time limit to find that out.
type health struct {
	probe  func(context.Context) error
	probes singleflight.Group

	mu sync.Mutex
	// up ends when the database is found to be away, and its cause says why. It is replaced when the database is back.
	up  context.Context
	end context.CancelCauseFunc
	// refusal, if it is set, keeps the database away whatever a probe would find.
	refusal error
}

func newHealth(probe func(context.Context) error) *health {
	h := &health{probe: probe}
	h.set(errNotProbed)
	return h
}

// set needs mu.
func (h *health) set(err error) {
	if h.up != nil && h.up.Err() == nil {
		if err != nil {
			h.end(err)
		}
		return
	}
	h.up, h.end = context.WithCancelCause(context.Background())
	if err != nil {
		h.end(err)
	}
}

// refuse sets the refusal, or lifts it if reason is nil.
func (h *health) refuse(reason error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case reason != nil:
		h.set(reason)
	case h.refusal != nil:
		h.set(errNotProbed)
	}
	h.refusal = reason
}

func (h *health) state() (up context.Context, refusal error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.up, h.refusal
}

// check probes the database, or joins the probe that is under way. It returns why the database is away, or nil.
// If ctx ends first, it returns what was known before.
func (h *health) check(ctx context.Context) error {
	if _, refusal := h.state(); refusal != nil {
		return refusal
	}
	done := h.probes.DoChan("", func() (any, error) {
		err := h.probe(context.Background())
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.refusal == nil {
			h.set(err)
		}
		return nil, nil
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
	up, _ := h.state()
	return context.Cause(up)
}

// await returns a context that lasts while the database is usable, or why it is not. It gives one that was
// away a short time to show that it is back.
func (h *health) await(ctx context.Context) (context.Context, error) {
	up, _ := h.state()
	if up.Err() == nil {
		return up, nil
	}
	if !errors.Is(context.Cause(up), errNotProbed) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, recheckTime)
		defer cancel()
	}
	err := h.check(ctx)
	up, _ = h.state()
	return up, err
}

// Check asks the server whether the database is usable, and returns why not. Call it regularly: it is what ends
// the work that waits for a server that hangs, and makes later work fail at once.
func (db *DB) Check(ctx context.Context) error { return away(db.health.check(ctx)) }

// Ping fails as a read would now.
func (db *DB) Ping(ctx context.Context) error {
	return db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error { return pool.Ping(ctx) })
}

// Refuse makes every use of the database fail for a reason, until Expect is called.
func (db *DB) Refuse(reason error) { db.health.refuse(reason) }

func (db *DB) probe(ctx context.Context) error {
	expected := db.expected.Load()
	found, err := db.identify(ctx)
	if err != nil {
		db.pool.Reset() // its connections may lead to a server that will never answer
		return err
	}
	return found.satisfies(expected)
}
