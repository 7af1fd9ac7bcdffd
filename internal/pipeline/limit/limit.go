// Package limit enforces three kinds of bound. Limits are a tool's rates and budgets, which are
// counted exactly across all gateways that share a store. Queues cap the calls that one gateway
// has open at an upstream. Capacity bounds the calls and bytes that one gateway holds in all.
package limit

import (
	"context"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// unit is how many parts a cost of one is counted in, so that ten times 0.1 is
// exactly 1.
const unit = 1_000_000

// Limits keeps the counters of one store.
type Limits struct {
	store store.Store
	keys  *keyring.Keyring

	mu sync.Mutex
	// waiting holds the changes to each counter that is being written now.
	waiting map[string][]*change
}

// New returns the limits kept in a store.
func New(s store.Store, k *keyring.Keyring) *Limits {
	return &Limits{store: s, keys: k, waiting: map[string][]*change{}}
}

// Charge is what one call added to one counter.
type Charge struct {
	Key    string `json:"key"`
	Window int64  `json:"window"` // microseconds
	Slot   int64  `json:"slot"`
	Amount int64  `json:"amount"`
}

// Charge counts a call against all its tool's limits, or against none.
func (l *Limits) Charge(ctx context.Context, c *call.Call, tool *config.Tool, v *expr.Variables) ([]Charge, *call.Problem) {
	var charges []Charge
	for _, limit := range tool.Limits {
		charge, problem := l.charge(ctx, c, limit, v)
		if problem != nil {
			problem.Rule = limit.Name
			_ = l.Refund(ctx, charges) // if this fails the charges stay, which errs on the safe side
			return nil, problem
		}
		if charge.Amount > 0 {
			charges = append(charges, charge)
		}
	}
	return charges, nil
}

func (l *Limits) charge(ctx context.Context, c *call.Call, limit config.Limit, v *expr.Variables) (Charge, *call.Problem) {
	cost, problem := costOf(limit, v)
	if problem != nil || cost == 0 {
		return Charge{}, problem
	}
	if cost > limit.Max {
		p := exceeded(limit, "It alone costs "+number(cost)+", so waiting will not help.")
		p.Next, p.RetryAfter = call.Stop, 0
		return Charge{}, p
	}
	ch := &change{max: units(limit.Max), Charge: Charge{Key: l.key(c, limit), Window: limit.Window.Microseconds(), Amount: units(cost)}}
	if err := l.apply(ctx, ch); err != nil {
		return Charge{}, call.CannotAsk("its store", err)
	}
	if ch.wait > 0 {
		p := exceeded(limit, "It costs "+number(cost)+" and "+number(float64(ch.left)/unit)+" is left. It will fit in "+
			max(ch.wait, time.Second).Round(time.Second).String()+".")
		p.RetryAfter = ch.wait
		if ch.wait > time.Minute { // an SDK that is told to retry would spin or hang
			p.Next = call.Stop
		}
		return Charge{}, p
	}
	return ch.Charge, nil
}

// Refund takes back the charges of a call that failed or did not run.
func (l *Limits) Refund(ctx context.Context, charges []Charge) error {
	for _, charge := range charges {
		charge.Amount = -charge.Amount
		if err := l.apply(ctx, &change{Charge: charge}); err != nil {
			return err
		}
	}
	return nil
}

func costOf(limit config.Limit, v *expr.Variables) (float64, *call.Problem) {
	if limit.Cost == nil {
		return 1, nil
	}
	cost, err := limit.Cost.Of(v)
	if err != nil {
		return 0, call.CannotEvaluate("the cost in "+limit.Name, err)
	}
	if cost < 0 {
		return 0, call.Refusef(call.Denied, "This call was not sent, because its cost, %s, is negative.", limit.Cost)
	}
	return cost, nil
}

// key leaves out the limit's max, so that changing it keeps what was spent. A call
// with no user or no run counts for its agent, or it would escape the limit.
func (l *Limits) key(c *call.Call, limit config.Limit) string {
	parts := []string{"limit", limit.Counter}
	for _, per := range limit.Per {
		switch {
		case per == config.PerAll:
		case per == config.PerUser && c.Caller.User != "":
			parts = append(parts, "user", c.Caller.User)
		case per == config.PerRun && c.Run != "":
			parts = append(parts, "run", c.Run)
		default:
			parts = append(parts, "agent", c.Caller.Agent)
		}
	}
	return "limit/" + l.keys.Name(parts...)
}

func exceeded(limit config.Limit, more string) *call.Problem {
	per := make([]string, len(limit.Per))
	for i, p := range limit.Per {
		per[i] = string(p)
	}
	return call.Refusef(call.LimitExceeded, "This call was not sent, because it would pass the limit of %s in %s (per %s). %s",
		number(limit.Max), config.FormatDuration(limit.Window), strings.Join(per, " and "), more)
}

func number(f float64) string { return strconv.FormatFloat(f, 'g', 15, 64) }

// units converts a cost to millionths. It rounds up, so that no cost is too small to count. It
// works on the decimal digits, because the float 0.1 is slightly more than a tenth.
func units(f float64) int64 {
	if whole := int64(f); float64(whole) == f {
		return whole * unit
	}
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'f', -1, 64))
	exact.Mul(exact, big.NewRat(unit, 1))
	n := new(big.Int).Quo(exact.Num(), exact.Denom()).Int64()
	if !exact.IsInt() {
		n++
	}
	return n
}
