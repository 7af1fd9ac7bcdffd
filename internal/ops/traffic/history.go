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

// Period is the traffic of all gateways in a stretch of time.
type Period struct {
	Start time.Time
	Calls [kinds]int64
	// Open names the breakers that were open at some time in it, on any gateway.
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
	// Breakers holds the worst state of each breaker that is not closed on every running gateway.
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
	for _, name := range d.Opened {
		minute.addOpen(name)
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
	err := c.catchUp(ctx)
	now := c.store.Now()
	periods, others := c.history.periods(now, store.Lead(c.store), n, length), c.history.withBreakers(now, c.gateway)
	c.history.Unlock()
	if err != nil {
		return Summary{}, fmt.Errorf("reading the counts of calls: %w", err)
	}
	breakers, err := c.worstStates(ctx, others)
	if err != nil {
		return Summary{}, fmt.Errorf("reading which gateways are running: %w", err)
	}
	return Summary{Periods: periods, Breakers: breakers}, nil
}

// periods sums the minutes into the last n periods. They are labelled by this gateway's clock, which
// the store's is ahead of by lead.
func (h *history) periods(now time.Time, lead time.Duration, n int, length time.Duration) []Period {
	first := now.Add(-lead).Truncate(length).Add(-time.Duration(n-1) * length)
	periods := make([]Period, n)
	for i := range periods {
		periods[i].Start = first.Add(time.Duration(i) * length)
	}
	for _, minute := range h.minutes {
		start := minute.Start.Add(-lead)
		if start.Before(first) {
			continue
		}
		period := &periods[min(int(start.Sub(first)/length), n-1)]
		for kind, calls := range minute.Calls {
			period.Calls[kind] += calls
		}
		for _, name := range minute.Open {
			period.addOpen(name)
		}
	}
	return periods
}

// withBreakers returns the latest entry of each gateway but one, if it has a breaker that is not closed.
// Such a gateway appends an entry in each minute, so one that has missed a whole minute is gone.
func (h *history) withBreakers(now time.Time, except string) (entries []delta) {
	for gateway, r := range h.gateways {
		if gateway != except && len(r.Breakers) > 0 && now.Sub(r.time) < 2*time.Minute {
			entries = append(entries, r.delta)
		}
	}
	return entries
}
