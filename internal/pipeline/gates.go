package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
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
	if held.claim != nil && (held.receipt.Charges != nil || held.receipt.Approval != "") {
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
	taken, waited, problem := g.locks.Take(ctx, access.call.Lock, held.action, access.tool.Hold, access.tool.Timeout)
	held.lock = taken
	access.noteWait(waited && problem == nil)
	return problem
}

func (g gates) charge(ctx context.Context, access *access, held *holds) *call.Problem {
	if len(access.tool.Limits) == 0 || held.isResend() {
		return nil
	}
	charges, problem := g.limits.Charge(ctx, access.call, access.tool, access.admission.variables)
	held.receipt.Charges = charges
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
