package pipeline

import (
	"cmp"
	"context"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
)

// taken names what a call may have taken in the store. All of it carries the name of its holder
// there, so it can be given back by any gateway and any number of times, without knowing which of
// the call's writes were applied.
//
// A reservation is stored with all that its call is going to take. So if the gateway dies at any
// gate, the one that frees the reservation knows what to give back.
type taken struct {
	// Holder is the id of the call. A resend keeps that of the first attempt.
	Holder  string         `json:"holder,omitempty"`
	Charges []limit.Charge `json:"charges,omitempty"`
	// Approval is the result of approval.Spending.
	Approval string `json:"approval,omitempty"`
	// Lock is the lock's key. It is stored only with a reservation, because an action that may have
	// been sent keeps its lock until that expires.
	Lock string `json:"lock,omitempty"`

	// toolRefused is set if these are given back because the tool has refused the call for good.
	toolRefused bool
}

// resent is added to the holder's name when a resend takes over the charges and the approval. The
// first call, if it was only delayed, can then no longer give back what the resend relies on.
const resent = "+"

func (t taken) none() bool { return len(t.Charges) == 0 && t.Approval == "" && t.Lock == "" }

// GiveBack is what idempotency.Options.GiveBack needs.
func (p *Pipeline) GiveBack(ctx context.Context, action idempotency.Action) error {
	t := receiptOf(action).Taken
	t.Holder = cmp.Or(t.Holder, action.ID) // earlier versions stored none
	return p.settler().giveBack(ctx, t, action.ID, true)
}

// giveBack returns what a call took for an action that had no effect. withResends includes what
// resends have taken over. The lock goes last, so that its next holder finds the rest available.
func (s *settler) giveBack(ctx context.Context, t taken, action string, withResends bool) error {
	names := func(name string) []string {
		if withResends {
			return []string{name, name + resent}
		}
		return []string{name}
	}
	err := s.limits.Refund(ctx, t.Charges, names(t.Holder)...)
	if err == nil && t.Approval != "" {
		err = s.approvals.GiveBack(ctx, action, t.toolRefused, names(t.Approval)...)
	}
	if err == nil && t.Lock != "" {
		err = s.locks.GiveBack(ctx, t.Lock, lock.Holder{Action: action, Call: t.Holder})
	}
	return err
}
