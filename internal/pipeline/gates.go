package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
)

// gates are the checks between a call's claim and its sending. Each may refuse the call, or make
// it wait, and adds what it takes to the call's holds.
type gates struct {
	locks  *lock.Locks
	limits *limit.Limits
	queues *limit.Queues
}

type gate func(context.Context, *access, *holds) *call.Problem

// hasGates reports whether a call has to take or wait for anything between its claim and its sending.
func hasGates(access *access) bool {
	tool := access.tool
	return len(tool.Limits) > 0 || tool.Upstream.Concurrency.Max > 0 || access.call.Lock != "" || access.need != nil || readsBefore(access)
}

// plan returns all that a write is going to take at the gates.
func plan(c *call.Call, locks *lock.Locks, bill limit.Bill, approved *approved) taken {
	plan := taken{Holder: c.ID, Charges: bill.Charges}
	if c.Lock != "" {
		plan.Lock = locks.Key(c.Lock)
	}
	if approved != nil {
		plan.Approval = approval.Spending(approved.ticket.ID, c.ID)
	}
	return plan
}

// pass takes a call through the gates in order. The approval comes last, so that the watched
// object is read just before the call is sent.
func (g gates) pass(ctx context.Context, access *access, held *holds, approved *approved) *call.Problem {
	for _, gate := range [...]gate{checkLoop, g.takeLock, g.charge, g.enterQueue} {
		if access.observer.wouldRefuse() { // a call that enforce mode would refuse must use up nothing
			break
		}
		if problem := access.observer.enforce(gate(ctx, access, held)); problem != nil {
			return problem
		}
	}
	if approved != nil {
		if problem := approved.spend(ctx, held); problem != nil {
			return problem
		}
	}
	if held.claim != nil && hasGates(access) { // what it has taken replaces what it was going to take
		held.claim.Attach(held.receipt.encode())
	}
	return nil
}

func checkLoop(_ context.Context, _ *access, held *holds) *call.Problem {
	if held.claim == nil {
		return nil
	}
	return held.claim.Looping()
}

func (g gates) takeLock(ctx context.Context, access *access, held *holds) *call.Problem {
	if access.call.Lock == "" || held.claim == nil {
		return nil
	}
	key := g.locks.Key(access.call.Lock)
	holder := lock.Holder{Action: held.action, Call: held.callID, Inherits: held.claim.WasUnknown()}
	taken, waited, problem := g.locks.Take(ctx, key, holder, access.tool.Hold, access.tool.Timeout)
	if problem == nil || problem.Code == call.Unavailable {
		held.lock, held.lockKey = taken, key
	}
	access.noteWait(waited && problem == nil)
	return problem
}

func (g gates) charge(ctx context.Context, access *access, held *holds) *call.Problem {
	if len(access.tool.Limits) == 0 {
		return nil
	}
	taken := &held.receipt.Taken
	if held.isResend() {
		return g.limits.TakeOver(ctx, held.bill, taken.Charges, taken.Holder, held.holder())
	}
	charges, problem := g.limits.Charge(ctx, held.bill, held.holder())
	taken.Charges, held.chargeRefused = charges, problem != nil
	return problem
}

func (g gates) enterQueue(ctx context.Context, access *access, held *holds) *call.Problem {
	// Side calls and a protocol's own messages, such as MCP replies, skip the queue, because a
	// running call may be waiting for one.
	tool := access.tool
	if tool.Upstream.Concurrency.Max == 0 || tool.Exempt {
		return nil
	}
	leave, waited, problem := g.queues.Enter(ctx, access.call, tool.Upstream, tool.Hold)
	held.leaveQueue = leave
	access.noteWait(waited && problem == nil)
	return problem
}
