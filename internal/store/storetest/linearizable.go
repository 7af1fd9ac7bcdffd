package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	callers = 6
	// callsPerKey is small, since each lost reply on a key can double the search.
	callsPerKey = 60
	checkTime   = 30 * time.Second
)

var errNotLinearizable = errors.New("no order of the calls explains their answers")

// answer is the result of one call. For a read, and for a write that was not applied, token is
// the token that the record had.
type answer struct {
	lost, applied bool
	token         store.Token
}

// register is the model of one key under the contract. Its input is the write, or nil for a
// read.
var register = porcupine.Model{
	Init: func() any { return store.Absent },
	Step: func(state, input, output any) (bool, any) {
		token, w, a := state.(store.Token), input.(*store.Write), output.(answer)
		if w != nil && (w.If == token || w.Token == token) {
			return a.lost || a.applied, w.Token
		}
		return a.lost || !a.applied && a.token == token, token
	},
}

// CheckHistory makes several callers race to read, swap and delete each of the keys, which
// must be unused. The stores must share their data. It then checks with Porcupine that the
// history is linearizable. Callers cancel some of their writes. Those, and writes that fail,
// may take effect at any later time or never.
func CheckHistory(ctx context.Context, keys []string, stores ...store.Store) error {
	var applied, conflicts int
	for _, key := range keys {
		history := race(ctx, key, stores)
		switch porcupine.CheckOperationsTimeout(register, history, checkTime) {
		case porcupine.Illegal:
			return fmt.Errorf("key %s: %w:\n%s", key, errNotLinearizable, describe(history))
		case porcupine.Unknown:
			return fmt.Errorf("key %s: no verdict within %v:\n%s", key, checkTime, describe(history))
		}
		for _, op := range history {
			if a := op.Output.(answer); a.applied {
				applied++
			} else if !a.lost && op.Input.(*store.Write) != nil {
				conflicts++
			}
		}
	}
	if applied == 0 || conflicts == 0 {
		return fmt.Errorf("a history with %d applied writes and %d conflicts proves nothing", applied, conflicts)
	}
	return nil
}

func race(ctx context.Context, key string, stores []store.Store) []porcupine.Operation {
	var order atomic.Int64 // a logical clock, so no two events have the same time
	var histories [callers][]porcupine.Operation
	var wg sync.WaitGroup
	for id := range callers {
		wg.Go(func() {
			c := caller{store: stores[id%len(stores)], key: key}
			for range callsPerKey / callers {
				op := porcupine.Operation{ClientId: id, Call: order.Add(1), Return: math.MaxInt64}
				w, a := c.call(ctx)
				if !a.lost {
					op.Return = order.Add(1)
				}
				op.Input, op.Output = w, a
				if w != nil || !a.lost {
					histories[id] = append(histories[id], op)
				}
			}
		})
	}
	wg.Wait()
	return slices.Concat(histories[:]...)
}

// caller swaps from the last token that it saw.
type caller struct {
	store store.Store
	key   string
	seen  store.Token
}

func (c *caller) call(ctx context.Context) (*store.Write, answer) {
	w := &store.Write{Key: c.key, If: c.seen, Token: store.NewToken()}
	switch n := rand.IntN(12); {
	case n < 4:
		record, err := store.GetOne(ctx, c.store, c.key)
		c.seen = record.Token
		return nil, answer{lost: err != nil, token: record.Token}
	case n == 4:
		ctx, cancel := context.WithTimeout(ctx, rand.N(500*time.Microsecond))
		defer cancel()
		_, _ = store.Swap(ctx, c.store, *w) // treat the reply as lost even if it came in time
		return w, answer{lost: true}
	case n == 5:
		w.Token = store.Absent
	}
	result, err := store.Swap(ctx, c.store, *w)
	c.seen = result.Current.Token
	if result.Applied {
		c.seen = w.Token
	}
	return w, answer{lost: err != nil, applied: result.Applied, token: result.Current.Token}
}

func describe(history []porcupine.Operation) string {
	var lines []string
	for _, op := range history {
		what := "get"
		if w := op.Input.(*store.Write); w != nil {
			what = fmt.Sprintf("swap %d for %d", w.If, w.Token)
		}
		lines = append(lines, fmt.Sprintf("%3d to %d: %s: %+v", op.Call, op.Return, what, op.Output))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// Keys returns n keys for CheckHistory.
func Keys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, "raced/"+strconv.Itoa(i))
	}
	return keys
}

func testLinearizable(t T) { t.Must(CheckHistory(t.Context(), Keys(20), t.Store)) }
