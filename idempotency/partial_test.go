package idempotency

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// interrupted calls before ahead of each commit, which fails if that does.
type interrupted struct {
	store.Store
	before func(store.Batch) error
}

func (s interrupted) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if err := s.before(batch); err != nil {
		return nil, err
	}
	return s.Store.Commit(ctx, batch)
}

func (f *fixture) beginOrder(key string, header http.Header) Verdict {
	c := &call.Call{
		ID: call.NewID("call"), Upstream: "api", Effect: call.Write, Method: "POST", Path: "/refunds",
		Key: key, Header: header, Body: call.JSONBody([]byte(`{"order":1}`)),
	}
	return f.actions.Begin(f.t.Context(), c, f.tool, Beginning{Intent: []byte("{}")})
}

// sweepLater ends the pending actions of the other gateways, which have no lease.
func (f *fixture) sweepLater(after time.Duration) {
	f.ahead = after
	must(f.t, f.actions.leases.sweep(f.t.Context(), nil))
}

func TestARetryWhoseGatewayDiesBeforeItWithdrawsIsNotUnknown(t *testing.T) {
	f := newFixture(t, "")
	first := f.beginOrder("stripe-node-retry-1", nil)

	dying, commits := *f, 0
	dying.Store = interrupted{f.Store, func(store.Batch) error {
		if commits++; commits > 1 {
			return errors.New("killed")
		}
		return nil
	}}
	if v := dying.replica().beginOrder("stripe-node-retry-2", nil); v.Claim != nil || commits != 2 {
		t.Fatalf("after %d commits the retry got %+v", commits, v)
	}
	must(t, first.Claim.Finish(t.Context(), doneResult, true, f.commit))

	f.sweepLater(time.Hour)
	f.wantUnknown()
	if a := f.beginOrder("stripe-node-retry-2", nil).Answer; !a.Replayed {
		t.Errorf("the next retry got %+v", a.Problem)
	}
}

func TestAClaimThatStoodTurnsUnknown(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*fixture, *Claim)
		after     time.Duration
	}{
		"with all its aliases": {func(*fixture, *Claim) {}, time.Hour},
		"after another action has used its alias": {func(f *fixture, _ *Claim) {
			other := f.beginOrder("", http.Header{"X-Tenant": {"other"}})
			must(f.t, other.Claim.Finish(f.t.Context(), call.Result{Outcome: call.NotRun}, false, f.commit))
		}, time.Hour},
		"after its aliases have expired": {func(f *fixture, c *Claim) {
			_, err := f.commit(f.t.Context(), remove(c.record.key, &c.record)[1:]...)
			must(f.t, err)
		}, 100 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "")
			sent := f.replica().beginOrder("stripe-node-retry-1", http.Header{"X-Tenant": {"acme"}})
			test.meanwhile(f, sent.Claim)
			f.sweepLater(test.after)
			f.wantUnknown(sent.Action)
		})
	}
}

// On a Cluster, a call can see its own key before a twin's claim, and an alias after it.
func TestAnAliasIsNotJudgedByAnOlderRecord(t *testing.T) {
	const key = "stripe-node-retry-1"
	f := newFixture(t, ", key_header: Pay-Key")
	refused := f.beginOrder(key, nil).Claim
	must(t, refused.Finish(t.Context(), call.Result{Outcome: call.NotRun}, false, f.commit))
	seen := refused.lookup.slots()
	must(t, seen.load(t.Context(), f.actions.records))

	taken := f.beginOrder(key, nil).Claim.record.LikelyAliases[0]
	stored, err := store.GetOne(t.Context(), f, taken)
	must(t, err)
	both := slots{seen[0], {alias: alias{key: taken, link: likely}}}
	must(t, both[1].see(f.actions.records, stored))
	must(t, both.follow(t.Context(), f.actions.records))
	if both[0].action.State != call.NotRun || both[1].wanted() {
		t.Errorf("the alias of a running action is wanted, because its record was once %s", both[0].action.State)
	}
}
