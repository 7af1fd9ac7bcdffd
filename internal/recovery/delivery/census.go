package delivery

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// A count stands for countRest times as long as it took, and for at least a second. So counting takes a small
	// and fixed part of a gateway's time, however long the queue is.
	countRest = 50
	// countWait is how long a call waits for a newer count, before it goes by the last one.
	countWait = 250 * time.Millisecond
)

// ErrFull means that there is no room for one more delivery of an agent to an upstream.
var ErrFull = errors.New("the queue is full")

// Bounds say how many deliveries there may be, and how many bytes their calls may have. Agents and upstreams share
// them by the rules of package share.
type Bounds struct {
	Count, Bytes int64
	// Split is set if there are several upstreams.
	Split bool
}

// census knows how much of the queue each agent and upstream holds. It adds this gateway's own changes at once, and
// learns of others' by counting the store again. It counts only when it is asked and the queue has changed. Unlike a
// counter in the store, it cannot stay wrong after a crash, but several gateways together can briefly pass the bounds.
type census struct {
	records records
	// wanted tells run that a count is asked for.
	wanted chan struct{}

	mu sync.Mutex
	// tally is nil before the first count. version is the token that changedKey had before the last one.
	tally   *tally
	version store.Token
	stands  time.Time
	// counting is closed when the count that was asked for at asked has ended. It is nil if none is asked for.
	counting chan struct{}
	asked    time.Time
}

func newCensus(rs records) *census { return &census{records: rs, wanted: make(chan struct{}, 1)} }

// run makes the counts that are asked for, until ctx ends.
func (c *census) run(ctx context.Context) {
	for {
		select {
		case <-c.wanted:
			c.count(ctx)
			c.mu.Lock()
			close(c.counting)
			c.counting = nil
			c.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

// count leaves the last count as it is if the store fails.
func (c *census) count(ctx context.Context) {
	c.mu.Lock()
	counted, version := c.tally != nil, c.version
	c.mu.Unlock()
	began := time.Now()
	changed, err := store.GetOne(ctx, c.records.store, changedKey)
	if err != nil {
		return
	}
	var fresh *tally
	if !counted || changed.Token != version {
		fresh = &tally{holds: map[share.Holder]*holds{}}
		for m, err := range store.Members(ctx, c.records.store, openIndex, store.Page{Limit: pageSize}) {
			if err != nil {
				return
			}
			if d, err := c.records.decode(m.Key, m.Record); err == nil {
				fresh.add(d, 1)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if fresh != nil {
		c.tally = fresh
	}
	c.version, c.stands = changed.Token, time.Now().Add(max(countRest*time.Since(began), time.Second))
}

// refresh asks for a count if the last one no longer stands, and waits for it. Only the first is waited for to its end.
func (c *census) refresh(ctx context.Context) {
	c.mu.Lock()
	if c.counting == nil && !time.Now().Before(c.stands) {
		c.counting, c.asked = make(chan struct{}), time.Now()
		signal(c.wanted)
	}
	counting, counted, asked := c.counting, c.tally != nil, c.asked
	c.mu.Unlock()
	if counting == nil {
		return
	}
	var tooLong <-chan time.Time
	if counted {
		tooLong = time.After(time.Until(asked.Add(countWait)))
	}
	select {
	case <-counting:
	case <-tooLong:
	case <-ctx.Done():
	}
}

// admit counts a new delivery, unless there is no room for it.
func (c *census) admit(ctx context.Context, d *Delivery, bounds Bounds) error {
	c.refresh(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch t := c.tally; {
	case t == nil:
		return errors.New("the queue could not be counted")
	case !hasRoom(&t.count, d, bounds.Count, bounds.Split), !hasRoom(&t.bytes, d, bounds.Bytes, bounds.Split):
		return ErrFull
	default:
		t.add(d, 1)
		return nil
	}
}

// hasRoom also keeps the total within the bound and its reserve, because a count does not know who has used the reserve.
func hasRoom(pool *share.Pool, d *Delivery, most int64, split bool) bool {
	hold := pool.For(d.holder())
	return hold.HasRoom(share.Bound{Most: most, Split: split}) && pool.Held() < most+(most+7)/8
}

func (c *census) remove(d *Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tally != nil {
		c.tally.add(d, -1)
	}
}

func (c *census) lengths(ctx context.Context) map[string]int64 {
	c.refresh(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tally == nil {
		return nil
	}
	lengths := map[string]int64{}
	for holder, h := range c.tally.holds {
		lengths[call.BoundedName(holder.Upstream)] += h.count.Held()
	}
	return lengths
}

// tally is one count of the queue.
type tally struct {
	count, bytes share.Pool
	holds        map[share.Holder]*holds
}

type holds struct{ count, bytes share.Hold }

// add counts a delivery, or takes it off if n is -1.
func (t *tally) add(d *Delivery, n int64) {
	h := t.holds[d.holder()]
	if h == nil {
		h = &holds{t.count.For(d.holder()), t.bytes.For(d.holder())}
		t.holds[d.holder()] = h
	}
	h.count.Set(max(h.count.Held()+n, 0))
	h.bytes.Set(max(h.bytes.Held()+n*d.Size, 0))
}
