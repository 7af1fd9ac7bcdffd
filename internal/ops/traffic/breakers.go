package traffic

import (
	"context"
	"maps"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// A breaker lives in its gateway's memory, and ends with that process. So a gateway holds a lease
// while any of its breakers is not closed, and what it has reported counts only as long as the lease.
const (
	leaseTime     = 4 * time.Second
	renewInterval = time.Second
	leasePoll     = 100 * time.Millisecond
)

// The states of a breaker that this package treats specially.
const (
	Closed = "closed"
	Open   = "open"
)

// Breakers are one gateway's circuit breakers.
type Breakers interface {
	// States returns the state of each breaker, by its name.
	States() map[string]string
	// TakeOpened names the breakers that have opened since it was last called.
	TakeOpened() []string
}

// notClosed returns the states of this gateway's breakers that are not closed.
func (c *Counter) notClosed() map[string]string {
	states := c.breakers.States()
	maps.DeleteFunc(states, func(_, state string) bool { return state == Closed })
	return states
}

func leaseKey(gateway string) string { return "traffic/lease/" + gateway }

func (c *Counter) lease() store.Write {
	return store.Lease(c.store, store.Write{Key: leaseKey(c.gateway), Blind: true, Token: store.NewToken()}, leaseTime)
}

// reportBreakers appends an entry if a breaker has changed its state, and otherwise renews the lease
// if that is needed.
func (c *Counter) reportBreakers(ctx context.Context) error {
	c.flushing.Lock()
	reported := c.last.Breakers
	c.flushing.Unlock()
	if !maps.Equal(c.notClosed(), reported) {
		return c.flush(ctx)
	}
	if len(reported) == 0 {
		return nil
	}
	_, err := store.Swap(ctx, c.store, c.lease())
	return err
}

// endLease withdraws what a gateway that is stopping has reported of its breakers.
func (c *Counter) endLease(ctx context.Context) error {
	if len(c.notClosed()) == 0 {
		return nil
	}
	_, err := store.Swap(ctx, c.store, store.Write{Key: leaseKey(c.gateway), Blind: true})
	return err
}

// worstStates returns the worst state of each breaker that is not closed on every running gateway.
// others are the latest reports of the other gateways that had such a breaker.
func (c *Counter) worstStates(ctx context.Context, others []delta) (map[string]string, error) {
	worst := map[string]string{}
	maps.Copy(worst, c.notClosed())
	leases, err := c.readLeases(ctx, others)
	if err != nil {
		return nil, err
	}
	for i, other := range others {
		for name, state := range other.Breakers {
			if leases[i].Token != store.Absent && worst[name] != Open {
				worst[name] = state
			}
		}
	}
	return worst, nil
}

// readLeases returns the lease of each report's gateway, or the zero record if it has ended. A lease from
// before this process began may be that of a killed process which this one replaces, so readLeases
// waits until it is renewed or ends. That can happen only in the first leaseTime of a process.
func (c *Counter) readLeases(ctx context.Context, reports []delta) ([]store.Record, error) {
	if len(reports) == 0 {
		return nil, nil
	}
	keys := make([]string, len(reports))
	for i, r := range reports {
		keys[i] = leaseKey(r.Gateway)
	}
	for {
		leases, err := c.store.Get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		settled := true
		for i := range leases {
			leases[i] = store.Held(c.store, leases[i])
			settled = settled && (leases[i].Token == store.Absent || leases[i].Time.After(c.began))
		}
		if settled {
			return leases, nil
		}
		select {
		case <-time.After(leasePoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
