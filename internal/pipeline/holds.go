package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/store"
)

// holds is what a call has taken on its way, and has to give back when it ends.
type holds struct {
	// claim is the right to send the action. It is nil for a read.
	claim *idempotency.Claim
	// action is the id of the call's action, or of the call itself if it has none.
	action, actionKey string
	lock              *lock.Lock
	// receipt has the call's charges against limits, and the approval that it has spent.
	receipt receipt
	// ifMatch is the ETag of the watched object as it was approved.
	ifMatch string
	// leaveQueue frees the call's slot at an upstream with a cap on concurrency.
	leaveQueue func()
}

func (h *holds) setClaim(verdict idempotency.Verdict) {
	h.claim, h.action, h.actionKey = verdict.Claim, verdict.Action, verdict.Key
	if h.isResend() { // a resend reuses the first attempt's charges
		h.receipt.Charges = decodeReceipt(h.claim.Earlier()).Charges
		h.claim.Attach(h.receipt.encode())
	}
}

// isResend reports whether an earlier call may have carried out the action.
func (h *holds) isResend() bool { return h.claim != nil && h.claim.InDoubt() }

// extend returns the time, one time-out from now, until which the call may be sent. It first makes
// sure that a write's claim and lock last that long. diverted is set for a fallback.
func (h *holds) extend(ctx context.Context, timeout time.Duration, diverted bool) (time.Time, error) {
	if h.claim == nil {
		return time.Now().Add(timeout), nil
	}
	deadline, err := h.claim.Confirm(ctx, diverted)
	if err == nil && h.lock != nil {
		err = h.lock.Confirm(ctx)
	}
	return deadline, err
}

// release ends the lock and the claim with the call's result. Their writes go through commit, so
// they are stored together with the call's record. unseen says that the agent has left. If the
// store fails, the claim keeps trying in the background until the store has all of it.
func (h *holds) release(ctx context.Context, result call.Result, unseen bool, commit idempotency.Commit) error {
	if h.lock != nil {
		commit = alongWith(commit, h.lock.End(result.Outcome))
	}
	return h.claim.Finish(ctx, result, unseen, commit)
}

// abandon frees the call's slot. After a panic it also lets go of what release has not: the lock
// then expires, and the action turns unknown.
func (h *holds) abandon() {
	if h.leaveQueue != nil {
		h.leaveQueue()
	}
	if h.lock != nil {
		h.lock.End(call.Unknown) // only to stop its renewal
	}
	if h.claim != nil {
		h.claim.Release()
	}
}

// alongWith returns a Commit that stores more writes, after those that it is given.
func alongWith(commit idempotency.Commit, more ...store.Write) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		return commit(ctx, append(with, more...)...)
	}
}
