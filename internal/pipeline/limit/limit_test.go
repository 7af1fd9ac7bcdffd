package limit

import (
	"context"
	"flag"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNoWindowEverHoldsMoreThanMax(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		type taken struct {
			at int64
			id chargeID
			Charge
		}
		var c counter
		var kept []taken
		now, window, most := int64(1e15), rapid.Int64Range(10_000, 1e6).Draw(t, "window"), rapid.Int64Range(1, 30).Draw(t, "max")
		within := func(span int64) (sum int64) {
			for _, k := range kept {
				if k.at >= now-span {
					sum += k.Amount
				}
			}
			return sum
		}
		for n := range 200 {
			now += rapid.Int64Range(0, window/4).Draw(t, "pause")
			c.expire(now, window)
			if i := rapid.IntRange(0, 4*len(kept)).Draw(t, "refund"); i < len(kept) {
				for range 2 { // the second refund must change nothing
					c.change(&change{Charge: kept[i].Charge, refund: true, replaces: []chargeID{kept[i].id}}, now)
				}
				kept = append(kept[:i], kept[i+1:]...)
				continue
			}
			ch := &change{id: idOf(strconv.Itoa(n)), max: most, Charge: Charge{Window: window, Amount: rapid.Int64Range(1, most).Draw(t, "cost")}}
			if c.change(ch, now); ch.wait > 0 {
				if within(window+window/slots)+ch.Amount <= most {
					t.Fatalf("refused %d, which fits", ch.Amount)
				}
				if !rapid.Bool().Draw(t, "waits") {
					continue
				}
				now += ch.wait.Microseconds()
				c.expire(now, window)
				if c.change(ch, now); ch.wait > 0 {
					t.Fatal("refused again after the wait that it was told")
				}
			}
			if kept = append(kept, taken{now, ch.id, ch.Charge}); within(window) > most || len(c.Spent) > slots+2 {
				t.Fatalf("a window holds %d of %d, in %d slots", within(window), most, len(c.Spent))
			}
		}
	})
}

// replicas returns two gateways' limits on one store, and a way to spend.
func replicas(t *testing.T, limits string) (pair [2]*Limits, spend func(l *Limits, amount string) ([]Charge, *call.Problem)) {
	s := must(embedded.Open(t.TempDir(), slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = s.Close() })
	keys := must(keyring.Open(t.Context(), s, []secret.Text{secret.New(strings.Repeat("s", 32))}))
	cfg := must(config.Parse([]byte("auth: {}\nupstreams: {a: {url: 'http://127.0.0.1:1', limits: "+limits+"}}"), "c.yaml", t.TempDir(), config.Overrides{}))
	return [2]*Limits{New(s, keys), New(s, keys)}, func(l *Limits, amount string) ([]Charge, *call.Problem) {
		c := &call.Call{Body: call.Body{Args: []byte(`{"n":` + amount + `}`)}}
		holder := call.NewID("call")
		charges, problem := l.Charge(t.Context(), l.Bill(c, cfg.Upstreams[0].Unlisted, expr.For(c)), holder)
		if problem == nil {
			l.Keep(charges, holder)
		} else if err := l.Refund(t.Context(), charges, holder); err != nil {
			t.Error(err)
		}
		return charges, problem
	}
}

func TestDecimalsAddUpExactlyAcrossReplicas(t *testing.T) {
	pair, spend := replicas(t, "[{per: all, window: 1h, max: 2.1, cost: args.n}]")
	var passed atomic.Int32
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			if _, p := spend(pair[i%2], "0.07"); p == nil {
				passed.Add(1)
			} else if p.Code != call.LimitExceeded {
				t.Errorf("got %+v", p)
			}
		})
	}
	if wg.Wait(); passed.Load() != 30 {
		t.Errorf("%d passed, want 30", passed.Load())
	}
}

func TestCosts(t *testing.T) {
	pair, spend := replicas(t, "[{per: all, window: 1h, max: 3}, {per: all, window: 1h, max: 10, cost: args.n}]")
	for _, c := range []struct{ amount, want string }{
		{"-1", "negative"}, {`"1"`, "does not give a number"}, {"1e999", "does not give a number"}, {"1e300", "waiting will not help"},
		{"9.5", ""}, {"1", "0.5 is left"}, {"0.5", ""}, {"1e-12", "0 is left"},
		{"0", ""}, // the third call: the refused ones have not counted against the first limit
		{"0", "limit of 3"},
	} {
		if _, p := spend(pair[0], c.amount); (p == nil) != (c.want == "") || p != nil && !strings.Contains(p.Detail, c.want) {
			t.Errorf("cost %s: got %+v, want %q", c.amount, p, c.want)
		}
	}
}

func TestQueueIsBoundedInLengthAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queues
		u := &config.Upstream{Name: "a", Concurrency: config.Concurrency{Max: 1, Queue: 1}}
		enter := func(ctx context.Context, admitted bool, after time.Duration) func() {
			began := time.Now()
			leave, _, p := q.Enter(ctx, &call.Call{}, u, time.Minute)
			if (p == nil) != admitted || time.Since(began) != after {
				t.Errorf("got %+v after %s, want admitted %t after %s", p, time.Since(began), admitted, after)
			}
			return leave
		}
		leave := enter(t.Context(), true, 0)
		enter(t.Context(), false, time.Minute)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		enter(impatient, false, time.Second)

		go enter(t.Context(), true, 0)
		synctest.Wait()
		enter(t.Context(), false, 0)
		leave()
		synctest.Wait()
	})
}

func TestACounterNamesOnlyItsOpenCharges(t *testing.T) {
	pair, spend := replicas(t, "[{per: all, window: 1h, max: 1000}]")
	var charges []Charge
	for i := range 50 {
		charges, _ = spend(pair[i%2], "1")
	}
	l, key := pair[0], charges[0].Key
	var amount, open int64
	for _, s := range must(keyring.UnsealValue[counter](l.keys, key, must(store.GetOne(t.Context(), l.store, key)).Value)).Spent {
		amount, open = amount+s.Amount, open+int64(len(s.Open)/idSize)
	}
	if amount != 50*unit || open != 2 {
		t.Errorf("the counter holds %d with %d open charges, want 50 calls, and the last of each gateway open", amount, open)
	}
}

func TestOpenChargesAreBounded(t *testing.T) {
	var c counter
	charge := Charge{Window: 1e6, Amount: 1}
	for n := range maxOpen + 1 {
		c.change(&change{Charge: charge, id: idOf(strconv.Itoa(n)), max: 1e9}, int64(n)*10)
	}
	c.close(nil)
	for holder, want := range map[string]bool{"0": false, "1": true, strconv.Itoa(maxOpen): true} {
		if s, _ := c.find(idsOf(holder)); (s != nil) != want {
			t.Errorf("charge %s is open: %t, want %t", holder, s != nil, want)
		}
	}
}

func TestChargeStoredWithoutAHolderIsRefundedOnce(t *testing.T) {
	c := counter{Spent: []spent{{Slot: 100, Amount: 7}}}
	for range 2 {
		c.change(&change{Charge: Charge{Slot: 100, Amount: 3}, refund: true, replaces: idsOf("action")}, 0)
	}
	if left := c.Spent[0].Amount; left != 4 {
		t.Errorf("%d is left of 7, want 4", left)
	}
}
