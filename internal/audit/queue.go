package audit

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// overhead estimates the memory that an item or a write takes beyond its bytes.
	overhead = 256

	maxBatchItems = 256
	maxBatchBytes = 512 << 10
)

// ErrClosed means that Run has ended.
var ErrClosed = errors.New("the audit log is closed")

// item is a record on its way to the store.
type item struct {
	body    []byte         // the record as a JSON object
	cut     []terms.Digest // of the values that were cut from the record
	pointer string         // the key that Find or About looks for, if any
	subject string
	appends []store.Append
	with    []store.Write
	owner   owner
	times   times
	size    int64
	answer  chan answer

	// The queue sets these. turn decides which batch takes the item, and arrival its place in
	// that batch.
	turn, arrival int64
}

type answer struct {
	results []store.Result
	err     error
}

func newItem(keys *keyring.Keyring, r Record, with []store.Write) *item {
	it := &item{body: Encode(r), subject: r.subject(), appends: r.Appends, with: with, owner: ownerOf(r), answer: make(chan answer, 1)}
	if r.hasPointer() {
		it.pointer = pointerKey(r.Type, r.ID)
	}
	it.times = timesOf(r)
	if len(r.Uncut) > 0 {
		it.cut = terms.NewHasher(keys).Cut(it.body, r.Uncut)
	}
	size := overhead + len(it.body) + len(it.cut)*terms.DigestSize
	for _, w := range with {
		size += overhead + len(w.Key) + len(w.Value)
	}
	for _, a := range r.Appends {
		size += overhead + len(a.Log) + len(a.Data)
	}
	it.size = int64(size)
	return it
}

// reply gives the waiting Append its answer, and never blocks. Only the first answer counts.
func (it *item) reply(a answer) {
	select {
	case it.answer <- a:
	default:
	}
}

// queue holds items until they are stored. It takes every item, because the call behind one has
// already happened. What bounds it is that new calls wait for room first, as share.go describes.
//
// Owners take turns by bytes, as in self-clocked fair queueing, so a small record does not wait
// behind the large answers of another owner. Each owner's items are stored in order.
type queue struct {
	added   signal
	size    atomic.Int64          // changed under mu
	failure atomic.Pointer[error] // changed under mu

	mu sync.Mutex
	// waiting is sorted by turn. sending is the batch in flight.
	waiting, sending []*item
	shares           map[owner]share
	// turn is that of the last item taken, and arrivals counts the items added.
	turn, arrivals int64
	// changed is closed when a batch is stored or fails. It is nil while nobody waits for room.
	changed chan struct{}
	closed  bool
}

func newQueue() *queue { return &queue{added: make(signal, 1), shares: map[owner]share{}} }

func (q *queue) err() error {
	if err := q.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// add queues an item, unless it returns ErrClosed. While the store is failing it queues the item
// and returns the store's error, so that the caller does not wait.
func (q *queue) add(it *item) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	s := q.shares[it.owner]
	q.arrivals++
	it.turn, it.arrival = max(s.turn, q.turn)+it.size, q.arrivals
	q.shares[it.owner] = share{size: s.size + it.size, turn: it.turn}
	q.size.Add(it.size)
	place := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].turn > it.turn })
	q.waiting = slices.Insert(q.waiting, place, it)
	q.added.wake()
	return q.err()
}

// wait reports whether there is something to store, blocking until there is or stop is closed.
func (q *queue) wait(stop <-chan struct{}) bool {
	for q.unstored() == 0 {
		select {
		case <-q.added:
		case <-stop:
			return q.unstored() > 0
		}
	}
	return true
}

func (q *queue) unstored() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) + len(q.sending)
}

// take returns the items of the next batch. They stay in the queue until stored is called.
func (q *queue) take() []*item {
	q.mu.Lock()
	defer q.mu.Unlock()
	var size int64
	n := 0
	for _, it := range q.waiting {
		size += it.size
		if n == maxBatchItems || n > 0 && size > maxBatchBytes {
			break
		}
		n, q.turn = n+1, it.turn
	}
	q.sending = append(q.sending, q.waiting[:n]...)
	q.waiting = slices.Delete(q.waiting, 0, n)
	slices.SortFunc(q.sending, func(a, b *item) int { return cmp.Compare(a.arrival, b.arrival) })
	return q.sending
}

// stored removes the items that take returned, and gives each the results of its own writes. It
// reports whether the store had been failing until now.
func (q *queue) stored(results []store.Result) (recovered bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	recovered = q.failure.Swap(nil) != nil
	for _, it := range q.sending {
		q.release(it)
		own := len(it.with)
		it.reply(answer{results: results[:own:own]})
		results = results[own:]
	}
	q.sending = slices.Delete(q.sending, 0, len(q.sending))
	q.announceChange()
	return recovered
}

// fail gives err to every waiting Append, and keeps their items queued. It reports whether the
// store had been working until now.
func (q *queue) fail(err error) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = q.failure.Swap(&err) == nil // set first, so that a waiter sees it in Err
	for _, it := range slices.Concat(q.sending, q.waiting) {
		it.reply(answer{err: err})
	}
	q.announceChange()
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
