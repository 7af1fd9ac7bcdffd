// Package pipeline takes a call through the gateway's steps. Their order is the
// guarantee, so it is one function, and it knows no protocol.
package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Pipeline is the gateway under one config.
type Pipeline struct {
	Config        *config.Config
	Authenticator *authz.Authenticator
	DecisionPoint *authz.DecisionPoint
	Endpoints     *upstream.Endpoints
	Redactor      *redact.Redactor

	// These outlive a config.
	Revocations   *authz.Revocations
	Actions       *idempotency.Actions
	Limits        *limit.Limits
	Queues        *limit.Queues
	Capacity      *limit.Capacity
	Pins          *pin.Pins
	Breakers      *breaker.Set
	Stale         *breaker.Stale
	Approvals     *approval.Approvals
	Locks         *lock.Locks
	Journal       *journal.Journal
	Notifier      *notify.Notifier
	Traffic       *traffic.Counter
	Advice        *Advice
	Verifications *jobs.Queue[Verification]
	// Latest returns the pipeline of the config that is in force. It may be nil.
	Latest func() *Pipeline
	// SideTarget returns the target of a side call, in its upstream's protocol.
	SideTarget func(p *Pipeline, c *call.Call, tool *config.Tool, owner string) Target
	Audit      *audit.Log
	Metrics    *telemetry.Metrics
	Tracer     *telemetry.Tracer // nil when tracing is off
	Log        *slog.Logger
}

// Target is a protocol's side of one call.
type Target interface {
	// Describe fills in what the call asks for, and finds its tool. It is called
	// only for a caller who is authenticated. With a problem, the tool may be nil.
	Describe(c *call.Call) (*config.Tool, *call.Problem)
	// Send sends the call once. It may relay a long answer to the agent as it
	// comes, but must leave the answer's end until Do has returned.
	Send(ctx context.Context, attempt Attempt) call.Result
}

// Attempt is one sending of a call.
type Attempt struct {
	Endpoint *upstream.Endpoint
	// Grant goes in every request to Endpoint.
	Grant    upstream.Grant
	Fallback call.FallbackKind
	// Tool is the tool that a fallback names in place of the call's own.
	Tool string
	// Upstream is the one that a fallback names in place of the call's own.
	Upstream string
	// Deadline is when the answer must be whole, or have become a stream. Nothing
	// may be sent after it.
	Deadline time.Time
	// Extend moves the deadline to one time-out from now, and returns it. After an error the old
	// one stands. It may be called from one goroutine at a time, until Send returns.
	Extend func() (time.Time, error)
	// Key goes in the tool's key_header.
	Key string
	// IfMatch is the ETag of the object that an operator approved.
	IfMatch string
	// InDoubt is set if an earlier attempt may have run.
	InDoubt bool
	// Cancellable is set if the agent's cancellation may be passed on to the tool. It is
	// not for a write that later calls will be matched with, whose outcome must be learnt.
	Cancellable bool
	// Late takes an answer that comes after Send has returned. It is nil for a read.
	Late *Late
	// Agent ends when the agent has left or may hear no more.
	Agent context.Context
	// Live must be called when the answer starts to be relayed, before Send returns.
	// It is told whether the answer counts against the upstream.
	Live func(faulty bool)
	// Whole forbids relaying, because the answer is to be judged first. Up to
	// requests.max_body of it is then kept.
	Whole bool
}

// Do decides a call, sends it if it is to be sent, and records it. ctx ends when
// the agent hangs up. When Do returns, the answer may be given.
func (p *Pipeline) Do(ctx context.Context, c *call.Call, target Target) call.Answer {
	f := &flight{Pipeline: p, call: c, target: target}
	defer f.place.Leave()
	p.Metrics.Enter()
	defer p.Metrics.Leave()

	if problem := f.admit(ctx); problem != nil {
		return f.finish(ctx, call.Answer{Problem: problem})
	}
	ctx = f.watch(ctx)
	defer f.release()

	if f.needs != nil {
		if answer, answered := f.awaitApproval(ctx); answered {
			return f.finishUnsent(ctx, answer)
		}
	}
	return f.carryOut(ctx)
}

// carryOut takes a call that is allowed the rest of the way.
func (f *flight) carryOut(ctx context.Context) call.Answer {
	if f.call.Effect != call.Read {
		if answer, answered := f.begin(ctx); answered {
			return f.finishUnsent(ctx, answer)
		}
	}
	refusal := f.passGates(ctx)
	if problem := cmp.Or(f.stillAllowed(ctx), refusal); problem != nil {
		return f.finish(ctx, call.Answer{Problem: problem})
	}
	return f.finish(ctx, f.send(ctx))
}

// finishUnsent gives an answer from the store. Time has passed in finding it, and a
// revocation may have returned in that time.
func (f *flight) finishUnsent(ctx context.Context, answer call.Answer) call.Answer {
	if problem := f.stillAllowed(ctx); problem != nil {
		answer = call.Answer{Problem: problem}
	}
	return f.finish(ctx, answer)
}
