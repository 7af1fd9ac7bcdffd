// Package limit enforces three kinds of bound. Limits are a tool's rates and budgets, which are
// counted exactly across all gateways that share a store. Queues cap the calls that one gateway
// has open at an upstream. Capacity bounds the calls and bytes that one gateway holds in all, and
// a Room is one call's part of that.
package limit

import (
	"math/big"
	"strconv"
	"strings"
	"sync"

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
	// kept holds, for each counter, the charges that its next write may close.
	kept      map[string][]chargeID
	keptCount int
}

// New returns the limits kept in a store.
func New(s store.Store, k *keyring.Keyring) *Limits {
	return &Limits{store: s, keys: k, waiting: map[string][]*change{}, kept: map[string][]chargeID{}}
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
