package idempotency

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// backlogInterval is the pause between two passes over the backlog.
	backlogInterval = 100 * time.Millisecond
	backlogWorkers  = 32
	// maxBacklog is the length at which calls that could add to the backlog are refused. Nothing
	// is ever dropped from it, so the calls that are running then can still add theirs.
	maxBacklog = 10_000
)

var errBacklogFull = errors.New("too many results are waiting for the store")

// task is one try at some work in the store. It reports whether there is nothing more to do.
type task func(context.Context) (done bool, _ error)

// backlog is the work that calls have left behind because the store failed: results to store, and
// charges, locks and approvals to give back. Each task is tried until it is done.
type backlog struct {
	// undone counts the tasks, including those that are being tried.
	undone atomic.Int64
	// added has a value if a task was added since run last looked.
	added chan struct{}

	mu      sync.Mutex
	waiting []task
}

// Postpone leaves work that the store could not take to be tried again until it succeeds. It must
// be safe to repeat. Drain waits for it.
func (a *Actions) Postpone(work func(context.Context) error) {
	a.claims.backlog.add(func(ctx context.Context) (bool, error) {
		err := work(ctx)
		return err == nil, err
	})
}

// Room returns an error while so much work is postponed that no call may take anything more.
func (a *Actions) Room() error {
	if a.claims.backlog.undone.Load() >= maxBacklog {
		return errBacklogFull
	}
	return nil
}

func (b *backlog) add(t task) {
	b.undone.Add(1)
	b.push(t)
	select {
	case b.added <- struct{}{}:
	default:
	}
}

// run makes passes while there are tasks, until ctx ends.
func (b *backlog) run(ctx context.Context) {
	for {
		var again <-chan time.Time
		added := b.added
		if b.undone.Load() > 0 {
			again, added = time.After(backlogInterval), nil
		}
		select {
		case <-added:
		case <-again:
			b.pass(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (b *backlog) push(t task) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, t)
}

func (b *backlog) pop() task {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	return t
}

// pass tries each task once. After an error it leaves the rest for the next pass, since the store
// is probably still down. A task that fails goes to the back, so that it holds up no other for long.
func (b *backlog) pass(ctx context.Context) {
	b.mu.Lock()
	left := len(b.waiting)
	b.mu.Unlock()

	workers, failed := errgroup.WithContext(ctx)
	workers.SetLimit(backlogWorkers)
	for ; left > 0 && failed.Err() == nil; left-- {
		t := b.pop()
		workers.Go(func() error {
			done, err := t(ctx)
			if done {
				b.undone.Add(-1)
			} else {
				b.push(t)
			}
			return err
		})
	}
	_ = workers.Wait() // the audit log reports an outage
}

// drain waits until every task is done, or until ctx ends.
func (b *backlog) drain(ctx context.Context) error {
	for b.undone.Load() > 0 {
		select {
		case <-time.After(backlogInterval / 10):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
