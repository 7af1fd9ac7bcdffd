// Package traffic counts calls for the console's charts, so that they need not read
// the audit log. Each gateway appends what it has counted to one log in the store,
// and any gateway can sum that log. A crash loses the last few seconds.
package traffic

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	logName = "traffic"
	// Retention is how far back the counts go.
	Retention = 24 * time.Hour

	flushInterval = 5 * time.Second
	tidyInterval  = 5 * time.Minute
	// lastFlushTime is how long the last flush may delay a shutdown.
	lastFlushTime = time.Second
)

// delta is one entry of the log: what one gateway has counted since its last entry.
type delta struct {
	// Each gateway numbers its entries, so that one that was appended twice is counted once.
	Gateway string `json:"gateway"`
	Number  uint64 `json:"number"`
	// Calls is indexed by Kind.
	Calls []int64 `json:"calls"`
	// Breakers holds the state of each breaker that is not closed.
	Breakers map[string]string `json:"breakers,omitempty"`
	// Opened names the breakers that have opened since the last entry, whatever their state is now.
	Opened []string `json:"opened,omitempty"`
}

// Counter counts one gateway's calls, and sums up those of all gateways. It is safe for concurrent use.
type Counter struct {
	store    store.Store
	keys     *keyring.Keyring
	breakers Breakers
	log      *slog.Logger
	// gateway names this process in the log, and began is when it started, on the store's clock.
	gateway string
	began   time.Time

	calls [kinds]atomic.Int64

	flushing sync.Mutex
	last     delta
	// flushed is when last was appended, on the store's clock. It is zero if that failed and must be tried again.
	flushed time.Time

	history history
}

// New returns the counter of the gateway that has these breakers.
func New(s store.Store, keys *keyring.Keyring, breakers Breakers, log *slog.Logger) *Counter {
	return &Counter{
		store: s, keys: keys, breakers: breakers, log: log, gateway: rand.Text()[:12], began: s.Now(), flushed: s.Now(),
		history: history{minutes: map[int64]*Period{}, gateways: map[string]report{}},
	}
}

// Count counts one call, of which KindOf is told the same.
func (c *Counter) Count(decision string, attempts int, outcome call.Outcome) {
	if kind := KindOf(decision, attempts, outcome); kind != none {
		c.calls[kind].Add(1)
	}
}

// Run stores the counts until ctx ends, and once more then. What the store does not
// take is kept for the next time.
func (c *Counter) Run(ctx context.Context) {
	c.maintain(ctx)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTime)
	defer cancel()
	_ = c.flush(last)    // an error loses only a few seconds of a chart
	_ = c.endLease(last) // after an error the lease runs out
}

func (c *Counter) maintain(ctx context.Context) {
	flush, renew, tidy := time.Tick(flushInterval), time.Tick(renewInterval), time.Tick(tidyInterval)
	for err := c.tidy(ctx); ; {
		if err != nil {
			c.log.Debug("the counts of calls are behind", "error", err)
		}
		select {
		case <-flush:
			err = c.flush(ctx)
		case <-renew:
			err = c.reportBreakers(ctx)
		case <-tidy:
			err = c.tidy(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// flush appends an entry if there were calls since the last one, or if there are breakers to report.
func (c *Counter) flush(ctx context.Context) error {
	c.flushing.Lock()
	defer c.flushing.Unlock()
	if c.flushed.IsZero() {
		if err := c.appendLast(ctx); err != nil {
			return err
		}
	}
	next := delta{Gateway: c.gateway, Number: c.last.Number + 1, Calls: make([]int64, kinds), Breakers: c.notClosed(), Opened: c.breakers.TakeOpened()}
	// A breaker that stays open is reported in each minute, so that its mark has no gaps.
	newMinute := c.store.Now().Truncate(time.Minute).After(c.flushed)
	changed := len(next.Opened) > 0 || !maps.Equal(next.Breakers, c.last.Breakers) || len(next.Breakers) > 0 && newMinute
	for kind := range kinds {
		next.Calls[kind] = c.calls[kind].Swap(0)
		changed = changed || next.Calls[kind] > 0
	}
	if !changed {
		return nil
	}
	c.last, c.flushed = next, time.Time{}
	return c.appendLast(ctx)
}

func (c *Counter) appendLast(ctx context.Context) error {
	batch := store.Batch{Appends: []store.Append{{Log: logName, Data: keyring.SealValue(c.keys, logName, c.last)}}}
	if len(c.last.Breakers) > 0 {
		batch.Writes = []store.Write{c.lease()}
	}
	now := c.store.Now()
	_, err := c.store.Commit(ctx, batch)
	if err == nil {
		c.flushed = now
	}
	return err
}

// tidy trims the entries that are older than Retention. It first reads the new ones into the
// history, so that a page never has to wait while a whole day of the log is read.
func (c *Counter) tidy(ctx context.Context) error {
	c.history.Lock()
	defer c.history.Unlock()
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	cutoff := c.store.Now().Add(-Retention)
	if !c.history.forget(cutoff) {
		return nil
	}
	return c.store.Trim(ctx, logName, store.PositionAt(cutoff))
}
