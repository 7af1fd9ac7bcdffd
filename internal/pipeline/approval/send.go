package approval

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// A request with Send has its call stored beside it. The change that approves it first stores a
// delivery of that call, and then names that delivery in the request, so no crash leaves an approval
// without one. A delivery counts only while its request names it. One that finds its request still
// pending rewrites it, so that a decision which was merely slow fails its swap and starts again.

// Deliver returns the writes that add a delivery with an id, of the call that is stored with a request.
// The last one is applied only if that id was free.
type Deliver func(t *Ticket, id string, stored []byte) ([]store.Write, error)

// Sends keeps the calls that the gateway sends once they are approved.
type Sends struct {
	approvals *Approvals
	deliver   Deliver
}

// callKey has the call's id, because equal calls that ask at once may differ in their run and their key.
func callKey(t *Ticket) string { return "approval/" + t.ID + "/call/" + t.CallID }

// put stores the call of a new request, until that expires.
func (s Sends) put(ctx context.Context, t *Ticket, stored []byte) error {
	a := s.approvals
	t.Size += len(stored)
	_, err := store.Swap(ctx, a.store, store.Write{
		Key: callKey(t), Token: store.NewToken(), Value: a.keys.Seal(callKey(t), stored), TTL: max(t.Expires.Sub(a.store.Now()), time.Millisecond),
	})
	return err
}

// Call returns the Asking.Call of a request, or nil if it has none.
func (s Sends) Call(ctx context.Context, t *Ticket) ([]byte, error) {
	if !t.Send {
		return nil, nil
	}
	stored, err := store.GetOne(ctx, s.approvals.store, callKey(t))
	if err != nil || !stored.Exists() {
		return nil, err
	}
	return s.approvals.keys.Unseal(callKey(t), stored.Value)
}

// forget deletes a request's call. If that fails, the call expires with the request.
func (s Sends) forget(ctx context.Context, t *Ticket) {
	if t.Send {
		_, _ = store.Swap(ctx, s.approvals.store, store.Write{Key: callKey(t), Blind: true})
	}
}

// prepare readies next, which is about to replace t. If that approves the request, it stores a delivery.
func (s Sends) prepare(ctx context.Context, t, next *Ticket) error {
	if next.State == Pending {
		next.Delivery = ""
	}
	if t.State != Pending || next.State != Approved || !next.Send {
		return nil
	}
	stored, err := s.Call(ctx, next)
	if err == nil && len(stored) == 0 {
		next.Send, next.NotSent = false, "its stored call is gone"
		return nil
	}
	// The first delivery has the id that the agent was given with its refusal.
	for id := next.CallID; err == nil && next.Delivery == ""; id = call.NewID("call") {
		var added bool
		if added, err = s.add(ctx, next, id, stored); added {
			next.Delivery = id
		}
	}
	return err
}

func (s Sends) add(ctx context.Context, t *Ticket, id string, stored []byte) (added bool, _ error) {
	writes, err := s.deliver(t, id, stored)
	if err != nil {
		return false, err
	}
	results, err := s.approvals.commit(ctx, writes...)
	return err == nil && results[len(results)-1].Applied, err
}

// Confirm returns the request with an id if it names a delivery. If it returns nil, it never will.
func (s Sends) Confirm(ctx context.Context, id, delivery string) (*Ticket, error) {
	t, err := s.approvals.load(ctx, id)
	for fenced := false; err == nil && t != nil && t.State == Pending && !fenced; {
		t, fenced, err = s.approvals.swap(ctx, t, *t)
	}
	if err != nil || t == nil || t.Delivery != delivery {
		return nil, err
	}
	return t, nil
}

// Stop leaves the sending of a request's call to its agent, for good. why completes "because". It
// returns the request as it then stands.
func (s Sends) Stop(ctx context.Context, t *Ticket, why string) (_ *Ticket, err error) {
	for err == nil && t != nil && (t.Open() || t.State == Used) && t.Send {
		stopped := *t
		stopped.Send, stopped.NotSent = false, why
		t, _, err = s.approvals.swap(ctx, t, stopped)
	}
	return t, err
}

// StopPending is Stop for the pending request of the content with a name, if there is one.
func (s Sends) StopPending(ctx context.Context, name, why string) error {
	hint, err := store.GetOne(ctx, s.approvals.store, latestKey(name))
	if err != nil || !hint.Exists() {
		return err
	}
	t, err := s.approvals.load(ctx, string(hint.Value))
	if err == nil && t != nil && t.State == Pending {
		_, err = s.Stop(ctx, t, why)
	}
	return err
}

// End notes that the delivery which a request names is over. Unless it has been carried out, why is as in Stop.
func (s Sends) End(ctx context.Context, t *Ticket, why string) error {
	s.forget(ctx, t)
	if why == "" {
		return nil
	}
	_, err := s.Stop(ctx, t, why)
	return err
}

// Withdraw is an operator's denial of the approved request that names a delivery, for a command that has a record of
// its own. It returns the request as it then stands, or nil as Confirm does.
func (s Sends) Withdraw(ctx context.Context, id, delivery, operator, reason string) (*Ticket, error) {
	t, err := s.Confirm(ctx, id, delivery)
	for err == nil && t != nil && t.Open() {
		t, _, err = s.approvals.decide(ctx, t, Decision{Kind: Denial, Operator: operator, Reason: reason}, s.approvals.commit)
	}
	return t, err
}
