package audit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// queueLimit is the size in bytes at which the queue is full. Records that come with
	// writes are accepted up to reserveLimit, because those writes hold the results of tools.
	queueLimit   = 16 << 20
	reserveLimit = 64 << 20
	// overhead estimates the memory that an item or a write takes beyond its bytes.
	overhead = 256

	maxBatchItems = 256
	maxBatchBytes = 512 << 10
)

var (
	// ErrFull means that the queue has no room. From Append, it means that the
	// record and its writes were dropped.
	ErrFull = errors.New("the audit log's queue is full")
	// ErrClosed means that Run has ended.
	ErrClosed = errors.New("the audit log is closed")
)

// item is a record on its way to the store.
type item struct {
	body    []byte // the record as a JSON object
	pointer string // the key that Find looks for, if any
	with    []store.Write
	size    int
	answer  chan answer
}

type answer struct {
	results []store.Result
	err     error
}

func newItem(r Record, with []store.Write) *item {
	it := &item{body: Encode(r), pointer: pointerKey(r.Type, r.ID), with: with, answer: make(chan answer, 1)}
	it.size = overhead + len(it.body)
	for _, w := range with {
		it.size += overhead + len(w.Key) + len(w.Value)
	}
	return it
}

// reply gives the waiting Append its answer, and never blocks. Only the first answer counts.
func (it *item) reply(a answer) {
	select {
	case it.answer <- a:
	default:
	}
}

// queue holds items until they are stored, the batch in flight included.
type queue struct {
	wake    chan struct{}
	size    atomic.Int64          // changed under mu
	failure atomic.Pointer[error] // changed under mu

	mu      sync.Mutex
	items   []*item
	dropped int
	closed  bool
}

func newQueue() *queue { return &queue{wake: make(chan struct{}, 1)} }

func (q *queue) err() error {
	if err := q.failure.Load(); err != nil {
		return *err
	}
	if q.size.Load() >= queueLimit {
		return ErrFull
	}
	return nil
}

// add queues an item, unless it returns ErrFull or ErrClosed. While the store is failing it
// queues the item and returns the store's error, so that the caller does not wait.
func (q *queue) add(it *item) error {
	limit := int64(queueLimit)
	if len(it.with) > 0 {
		limit = reserveLimit
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	if q.size.Load() >= limit {
		q.dropped++
		return ErrFull
	}
	q.items = append(q.items, it)
	q.size.Add(int64(it.size))
	select {
	case q.wake <- struct{}{}:
	default:
	}
	if err := q.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// wait reports whether there is something to store, blocking until there is or
// ctx ends.
func (q *queue) wait(ctx context.Context) bool {
	for q.unstored() == 0 {
		select {
		case <-q.wake:
		case <-ctx.Done():
			return q.unstored() > 0
		}
	}
	return true
}

func (q *queue) unstored() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items) + q.dropped
}

// front returns the items of the next batch, and the number of dropped records that no gap
// line has reported yet.
func (q *queue) front() (items []*item, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, size := 0, 0
	for _, it := range q.items {
		if size += it.size; n == maxBatchItems || n > 0 && size > maxBatchBytes {
			break
		}
		n++
	}
	return slices.Clone(q.items[:n]), q.dropped
}

// stored removes the n items that front returned, and gives each the results of its own
// writes. It reports whether the store had been failing until now.
func (q *queue) stored(n, dropped int, results []store.Result) (recovered bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	recovered = q.failure.Swap(nil) != nil
	for _, it := range q.items[:n] {
		q.size.Add(-int64(it.size))
		own := len(it.with)
		it.reply(answer{results: results[:own:own]})
		results = results[own:]
	}
	q.items = slices.Delete(q.items, 0, n)
	q.dropped -= dropped
	return recovered
}

// fail gives err to every waiting Append, and keeps their items queued. It reports whether the
// store had been working until now.
func (q *queue) fail(err error) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = q.failure.Swap(&err) == nil // set first, so that a waiter sees it in Err
	for _, it := range q.items {
		it.reply(answer{err: err})
	}
	return first
}

// close refuses further items and returns how many records were never stored.
func (q *queue) close() int {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.fail(ErrClosed)
	return q.unstored()
}
