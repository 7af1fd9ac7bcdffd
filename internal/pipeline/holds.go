package pipeline

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/store"
)

// holds is what a call has taken on its way, and has to give back when it ends.
type holds struct {
	// claim is the right to send the action. It is nil for a read.
	claim *idempotency.Claim
	// action is the id of the call's action, or of the call itself if it has none.
	action, actionKey string
	// callID is the id of the call itself.
	callID string
	lock   *lock.Lock
	// lockKey is set if the call has its lock, or may have it because taking it timed out.
	lockKey string
	// bill is what the call is to be charged.
	bill limit.Bill
	// chargeRefused is set if a limit has refused the call. In observe mode it is sent all the same.
	chargeRefused bool
	// receipt has the charges and the approval that the call has taken, or may have.
	receipt receipt
	// ifMatch is the ETag of the watched object as it was approved.
	ifMatch string
	// leaveQueue frees the call's slot at an upstream with a cap on concurrency.
	leaveQueue func()
}

func (h *holds) setClaim(verdict idempotency.Verdict) {
	h.claim, h.action, h.actionKey = verdict.Claim, verdict.Action, verdict.Key
	if h.isResend() { // a resend reuses the first attempt's charges, approval and reading
		earlier := decodeReceipt(h.claim.Earlier())
		h.receipt.Taken, h.receipt.Before = earlier.Taken, earlier.Before
		h.receipt.Taken.Holder = cmp.Or(h.receipt.Taken.Holder, h.callID)
		h.claim.Attach(h.receipt.encode())
	}
}

// isResend reports whether an earlier call may have carried out the action.
func (h *holds) isResend() bool { return h.claim != nil && h.claim.InDoubt() }

// hasClaim asks the store whether the call still has the right to send its action. A read needs none.
func (h *holds) hasClaim(ctx context.Context) (bool, error) {
	if h.claim == nil {
		return true, nil
	}
	return h.claim.Stands(ctx)
}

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

// holder is the name under which the call holds its charges and its approval.
func (h *holds) holder() string {
	if h.isResend() {
		return h.receipt.Taken.Holder + resent
	}
	return h.callID
}

// owed returns what a call that has ended must give back.
func (h *holds) owed(end ending) taken {
	// A read that was cut off has failed, but the tool may have done the work.
	noEffect := (end.outcome == call.Failed || end.outcome == call.NotRun) && !end.sent.cutOff
	owed := taken{Holder: h.callID}
	switch {
	case h.isResend(): // the charges and the approval are for an earlier call, which may have run
		noEffect = end.sent.count == 0
	case noEffect:
		owed.Charges, owed.Approval = h.receipt.Taken.Charges, h.receipt.Taken.Approval
		owed.toolRefused = refusedForGood(end.sent.last)
	case h.chargeRefused:
		owed.Charges = h.receipt.Taken.Charges
	}
	if noEffect || h.lock == nil { // in observe mode a call is sent even if taking its lock failed
		owed.Lock = h.lockKey
	}
	return owed
}

// refusedForGood reports whether a tool would refuse the same call again. A refusal in the body of an
// answer, as on MCP, does not say, and is taken to be such a one.
func refusedForGood(result call.Result) bool {
	return result.Outcome == call.Failed && result.Response != nil && (result.Final || result.Response.Status < http.StatusBadRequest)
}

// release ends all that a call holds in the store, apart from its claim. It returns the writes to
// store together with the call's result. What the store cannot take now is left to the backlog.
func (s *settler) release(ctx context.Context, end ending) []store.Write {
	h := end.held
	owed := h.owed(end)
	giveBack := func(ctx context.Context) error { return s.giveBack(ctx, owed, h.action, false) }
	switch {
	case owed.none():
	case h.claim != nil:
		h.claim.GiveBackFirst(giveBack)
	case giveBack(ctx) != nil:
		s.actions.Postpone(giveBack)
	}
	// An unknown action may still be resolved as not run, so its charges stay open.
	if owed.Charges == nil && (h.claim == nil || end.outcome == call.Done) {
		s.limits.Keep(h.receipt.Taken.Charges, h.holder())
	}
	if h.lock == nil {
		return nil
	}
	if owed.Lock != "" {
		h.lock.Stop()
		return nil
	}
	w, sure := h.lock.End(end.outcome)
	if !sure && end.outcome == call.Done {
		onlyLock := taken{Holder: h.callID, Lock: h.lockKey}
		s.actions.Postpone(func(ctx context.Context) error { return s.giveBack(ctx, onlyLock, h.action, false) })
	}
	return []store.Write{w}
}

// freeSlot frees the call's slot at its upstream, if it still has one.
func (h *holds) freeSlot() {
	if h.leaveQueue != nil {
		h.leaveQueue()
		h.leaveQueue = nil
	}
}

// abandon frees the call's slot. After a panic it also lets go of what release has not: the lock
// then expires, and the action turns unknown.
func (h *holds) abandon() {
	h.freeSlot()
	if h.lock != nil {
		h.lock.Stop()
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
