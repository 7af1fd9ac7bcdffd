package limit

import (
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// maxKept bounds the charges that Keep has noted and no write has closed yet.
const maxKept = 1 << 16

// Charge is what one call adds to one counter.
type Charge struct {
	Key    string `json:"key"`
	Window int64  `json:"window"` // microseconds
	Amount int64  `json:"amount"`
	// Slot is set only in a charge that an earlier version stored, which has no holder.
	Slot int64 `json:"slot,omitzero"`
}

// Bill is what a call will cost. It is worked out before anything is charged, so that it can be
// stored with the call's claim.
type Bill struct {
	// Charges has one charge for each of limits.
	Charges []Charge
	limits  []config.Limit
	// problem refuses a call whose cost is not valid or can never fit.
	problem *call.Problem
}

// Bill returns what a call costs under its tool's limits.
func (l *Limits) Bill(c *call.Call, tool *config.Tool, v *expr.Variables) Bill {
	var b Bill
	for _, limit := range tool.Limits {
		cost, problem := costOf(limit, v)
		if cost > limit.Max {
			problem = exceeded(limit, "It alone costs "+number(cost)+", so waiting will not help.")
			problem.Next, problem.RetryAfter = call.Stop, 0
		}
		if problem != nil {
			problem.Rule = limit.Name
			return Bill{problem: problem}
		}
		if cost > 0 {
			b.add(Charge{Key: l.key(c, limit), Window: limit.Window.Microseconds(), Amount: units(cost)}, limit)
		}
	}
	return b
}

func (b *Bill) add(charge Charge, limit config.Limit) {
	b.Charges, b.limits = append(b.Charges, charge), append(b.limits, limit)
}

// Charge counts a bill against its limits, in the name of a holder that no other call has. It stops
// at the first limit that refuses. It returns the charges that may have been made, also with a
// problem, and the caller must pass them to Refund or Keep.
func (l *Limits) Charge(ctx context.Context, b Bill, holder string) ([]Charge, *call.Problem) {
	return l.charge(ctx, b, idOf(holder), nil)
}

// TakeOver hands earlier charges to a new holder at no cost, so that the old holder can no longer
// refund them. Those that have expired or been refunded are made anew. It is safe to repeat.
func (l *Limits) TakeOver(ctx context.Context, b Bill, earlier []Charge, from, to string) *call.Problem {
	var again Bill
	for i, charge := range b.Charges {
		if j := slices.IndexFunc(earlier, func(e Charge) bool { return e.Key == charge.Key && e.Slot == 0 }); j >= 0 {
			again.add(earlier[j], b.limits[i])
		}
	}
	_, problem := l.charge(ctx, again, idOf(to), idsOf(from, to))
	return problem
}

func (l *Limits) charge(ctx context.Context, b Bill, id chargeID, replaces []chargeID) ([]Charge, *call.Problem) {
	for i, limit := range b.limits {
		ch := &change{Charge: b.Charges[i], id: id, replaces: replaces, max: units(limit.Max)}
		// It waits even if the agent hangs up, which is not a failure of the store.
		if err := l.apply(context.WithoutCancel(ctx), ch); err != nil {
			problem := call.CannotAsk("its store", err)
			problem.Rule = limit.Name
			return b.Charges[:i+1], problem
		}
		if ch.wait > 0 {
			return b.Charges[:i], doesNotFit(limit, ch)
		}
	}
	return b.Charges, b.problem
}

func doesNotFit(limit config.Limit, ch *change) *call.Problem {
	p := exceeded(limit, "It costs "+number(float64(ch.Amount)/unit)+" and "+number(float64(ch.left)/unit)+" is left. It will fit in "+
		max(ch.wait, time.Second).Round(time.Second).String()+".")
	p.Rule, p.RetryAfter = limit.Name, ch.wait
	if ch.wait > time.Minute { // an SDK that is told to retry would spin or hang
		p.Next = call.Stop
	}
	return p
}

// Refund takes back charges that are held by one of the holders. Any gateway may call it, any
// number of times, also for a charge that was never made. Once it has succeeded, a charge that is
// still on its way to the store cannot be applied, because the counter has a new token.
func (l *Limits) Refund(ctx context.Context, charges []Charge, holders ...string) error {
	for _, charge := range charges {
		if err := l.apply(ctx, &change{Charge: charge, refund: true, replaces: idsOf(holders...)}); err != nil {
			return err
		}
	}
	return nil
}

// Keep notes that charges will never be refunded, so that their counters can forget who holds them.
// That is stored with each counter's next change, and costs no round trip. If it is never stored,
// a few bytes stay in the counter until the charge expires.
func (l *Limits) Keep(charges []Charge, holders ...string) {
	if len(charges) == 0 {
		return
	}
	ids := idsOf(holders...)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keptCount >= maxKept { // most are of counters that are no longer used
		l.kept, l.keptCount = map[string][]chargeID{}, 0
	}
	for _, charge := range charges {
		l.kept[charge.Key] = append(l.kept[charge.Key], ids...)
		l.keptCount += len(ids)
	}
}
