package traffic

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const readSize = 1000

// The states of a breaker that this package treats specially.
const (
	Closed = "closed"
	Open   = "open"
)

// Period is the traffic of all gateways in a stretch of time.
type Period struct {
	Start time.Time
	Calls [kinds]int64
	// Open names the breakers that were seen open, on any gateway.
	Open []string
}

func (p *Period) addOpen(name string) {
	if !slices.Contains(p.Open, name) {
		p.Open = append(p.Open, name)
	}
}

// Summary is the recent traffic of all gateways.
type Summary struct {
	// Periods are oldest first. The last has not ended.
	Periods []Period
	// Breakers holds the worst state of each breaker that is not closed on every gateway.
	Breakers map[string]string
}

// history is the part of the log that has been read, summed by the minute.
type history struct {
	sync.Mutex
	read     store.Position
	minutes  map[int64]*Period
	gateways map[string]report
}

// report is a gateway's latest entry.
type report struct {
	delta
	time time.Time
}

func (h *history) add(at time.Time, d delta) {
	if d.Number <= h.gateways[d.Gateway].Number {
		return
	}
	h.gateways[d.Gateway] = report{d, at}
	start := at.Truncate(time.Minute)
	minute := h.minutes[start.Unix()]
	if minute == nil {
		minute = &Period{Start: start}
		h.minutes[start.Unix()] = minute
	}
	for kind := range min(len(d.Calls), len(minute.Calls)) {
		minute.Calls[kind] += d.Calls[kind]
	}
	for name, state := range d.Breakers {
		if state == Open {
			minute.addOpen(name)
		}
	}
}

// forget drops what is older than before, and reports whether there was any.
func (h *history) forget(before time.Time) bool {
	had := len(h.minutes)
	maps.DeleteFunc(h.minutes, func(_ int64, p *Period) bool { return p.Start.Add(time.Minute).Before(before) })
	maps.DeleteFunc(h.gateways, func(_ string, r report) bool { return r.time.Before(before) })
	return len(h.minutes) < had
}

// catchUp reads the log's new entries into the history, whose lock must be held. It skips entries
// that it cannot read, such as those of a newer toolgw.
func (c *Counter) catchUp(ctx context.Context) error {
	for {
		entries, err := c.store.Read(ctx, logName, store.Span{After: c.history.read, Limit: readSize})
		if err != nil {
			return err
		}
		for _, e := range entries {
			if d, err := keyring.UnsealValue[delta](c.keys, logName, e.Data); err == nil {
				c.history.add(time.UnixMicro(int64(e.Position)), d)
			}
			c.history.read = e.Position
		}
		if len(entries) < readSize {
			return nil
		}
	}
}

// Sum returns the last n periods. Their length must be whole minutes.
func (c *Counter) Sum(ctx context.Context, n int, length time.Duration) (Summary, error) {
	_ = c.flush(ctx) // a store that takes no writes can still show the past
	c.history.Lock()
	defer c.history.Unlock()
	if err := c.catchUp(ctx); err != nil {
		return Summary{}, fmt.Errorf("reading the counts of calls: %w", err)
	}
	now, lead := c.store.Now(), store.Lead(c.store) // the periods are labelled by this gateway's clock
	first := now.Add(-lead).Truncate(length).Add(-time.Duration(n-1) * length)
	sum := Summary{Periods: make([]Period, n), Breakers: map[string]string{}}
	for i := range sum.Periods {
		sum.Periods[i].Start = first.Add(time.Duration(i) * length)
	}
	for _, minute := range c.history.minutes {
		start := minute.Start.Add(-lead)
		if start.Before(first) {
			continue
		}
		period := &sum.Periods[min(int(start.Sub(first)/length), n-1)]
		for kind, calls := range minute.Calls {
			period.Calls[kind] += calls
		}
		for _, name := range minute.Open {
			period.addOpen(name)
		}
	}
	for _, r := range c.history.gateways {
		for name, state := range r.Breakers {
			// A gateway with an open breaker appends an entry every repeatInterval. If it has
			// stopped, it is gone, and its breakers no longer count.
			if now.Sub(r.time) < repeatInterval+3*flushInterval && sum.Breakers[name] != Open {
				sum.Breakers[name] = state
			}
		}
	}
	return sum, nil
}
