package idempotency

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// scattered applies a batch as a Redis Cluster may: write by write, in any order but for those that
// go last, and with other gateways' writes in between.
type scattered struct {
	store.Store
	mu     sync.Mutex
	random *rand.Rand
}

func (s *scattered) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	results := make([]store.Result, len(batch.Writes))
	for _, last := range []bool{false, true} {
		var round sync.WaitGroup
		for i, w := range batch.Writes {
			if w.Last != last {
				continue
			}
			s.mu.Lock()
			delay := time.Duration(s.random.IntN(1000)) * time.Microsecond
			s.mu.Unlock()
			round.Go(func() {
				time.Sleep(delay)
				results[i], _ = store.Swap(ctx, s.Store, w)
			})
		}
		round.Wait()
	}
	return results, nil
}

func TestGatewaysWithDifferentConfigsClaimAnActionOnce(t *testing.T) {
	configs := []string{"", ", dedupe: {ignore: [args.note]}", ", dedupe: {headers: [x-tenant]}", ", dedupe: {keys: ignore}", ", dedupe: {identity: '{{ args.order }}'}"}
	synctest.Test(t, func(t *testing.T) {
		base := newFixture(t, "")
		base.Store = &scattered{Store: base.Store, random: rand.New(rand.NewPCG(1, 1))}
		var replicas []*fixture
		for _, settings := range configs {
			replica := base.replica()
			replica.tool = newFixture(t, settings).tool
			replica.tool.Hold, replica.tool.RetryHold = 30*time.Second, 30*time.Second
			replicas = append(replicas, replica)
		}
		for order := range 150 {
			var sent atomic.Int32
			var twins sync.WaitGroup
			for i, f := range replicas {
				c := &call.Call{
					ID: call.NewID("call"), Upstream: "api", Effect: call.Write, Method: "POST", Path: "/refunds",
					Header: http.Header{"X-Tenant": {"t1"}, "Authorization": {"Bearer sk"}},
					Body:   call.JSONBody(fmt.Appendf(nil, `{"order":%d,"note":"sorry"}`, order)),
					Key:    []string{"", fmt.Sprint("k", order), fmt.Sprintf("stripe-node-retry-%d", order)}[order%3],
				}
				if i == len(replicas)-1 {
					c.Identity = fmt.Sprint(order)
				}
				twins.Go(func() {
					v := f.actions.Begin(t.Context(), c, f.tool, Beginning{Intent: []byte("{}")})
					if v.Claim != nil {
						sent.Add(1)
						_ = v.Claim.Finish(t.Context(), doneResult, false, f.commit)
					} else if !v.Answer.Replayed {
						t.Errorf("order %d: gateway %d gave %+v", order, i, v.Answer.Problem)
					}
				})
			}
			twins.Wait()
			if sent.Load() != 1 {
				t.Fatalf("order %d was sent %d times", order, sent.Load())
			}
		}
		if left, err := base.Range(t.Context(), pendingIndex, store.Page{Limit: 10}); err != nil || len(left) > 0 {
			t.Errorf("%d claims were left behind (%v)", len(left), err)
		}
	})
}

func TestAPlainCallHasOneKey(t *testing.T) {
	f := newFixture(t, "")
	for _, key := range []string{"", "k"} {
		c := &call.Call{
			Effect: call.Write, Key: key, Body: call.JSONBody([]byte(`{"a":1}`)),
			Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"curl"}, "Traceparent": {"00-1"}},
		}
		if l, _ := f.actions.names.lookupOf(c, f.tool, Beginning{}); len(l.aliases) > 0 {
			t.Errorf("with the key %q it has the aliases %v", key, l.aliases)
		}
	}
}

// The keys and callers in this table were made by format 1.
func TestFormat1KeysAreStillRead(t *testing.T) {
	for _, c := range formerCalls {
		f := newFixture(t, c.settings)
		l, _ := f.actions.names.lookupOf(goldenCall(c.change), f.tool, Beginning{})
		if !slices.ContainsFunc(l.aliases, func(a alias) bool { return a.former && a.key == c.key }) {
			t.Errorf("%s: %s is not among %v", c.name, c.key, l.aliases)
		}
		if owns := l.owns(&record{Caller: c.caller}); owns != c.owns {
			t.Errorf("%s: may be given the answer: %t", c.name, owns)
		}
	}
}

func TestFormat1RepeatsAreStillRead(t *testing.T) {
	former, f := formerCalls[0], newFixture(t, "")
	c := goldenCall(former.change)
	c.Repeat = f.actions.names.repeatToken(former.key, "call_1")
	l, _ := f.actions.names.lookupOf(c, f.tool, Beginning{})
	if want := actionPrefix + f.actions.names.keys.Name("repeat", former.key, c.Repeat); !l.hasKey(want) {
		t.Errorf("%s is not among %v", want, l.aliases)
	}
}

var formerCalls = []struct {
	name, settings string
	change         func(*call.Call)
	key, caller    string
	owns           bool
}{
	{"load balancer", "", func(c *call.Call) { c.Header.Set("Cookie", "s=1; AWSALB=node1") }, "action/G7080G_8gV5nsNuvU2jg06wt", "fgGqEvQKi2wQmO2G75QLnDRz", true},
	{"signed", "", func(c *call.Call) {
		c.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=AKIA/20261229, Signature=5")
	}, "action/i0_cPFjJZZzeaB2BUrCqGyjz", "gpLOA8aECldGEmGyafZaKMWo", true},
	{"user with a token", "", func(c *call.Call) { c.Caller.User = "ann"; c.Header.Set("Authorization", "Bearer t") }, "action/HtPXXzDBUBpBJVL8wePAvnKt", "Jg9zS8HJ1VRtx0-lUScXfc8H", true},
	{"sign-in proxy", "", func(c *call.Call) { c.Header.Set("X-Forwarded-User", "ann") }, "action/WO-_LUnZK3-IoUVcBZ_TRgk5", "ZaflkZ-1H4dyIbkotqCdmwMZ", false},
	{"key in key_header", ", key_header: Pay-Key", func(c *call.Call) { c.Header.Set("Pay-Key", "p") }, "action/WO-_LUnZK3-IoUVcBZ_TRgk5", "ZaflkZ-1H4dyIbkotqCdmwMZ", true},
	{"identity added since", "", func(c *call.Call) { c.Header.Set("X-Tenant", "t1"); c.Identity = "ord_17" }, "action/WO-_LUnZK3-IoUVcBZ_TRgk5", "ZaflkZ-1H4dyIbkotqCdmwMZ", true},
}
