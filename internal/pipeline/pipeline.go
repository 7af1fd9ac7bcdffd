// Package pipeline takes a call through the gateway's steps. Their order is the
// guarantee, so it is one function, and it knows no protocol.
package pipeline

import (
	"cmp"
	"context"
	"log/slog"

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
	SideTarget func(p *Pipeline, c *call.Call, tool *config.Tool, owner string) Sender
	Audit      *audit.Log
	Metrics    *telemetry.Metrics
	Tracer     *telemetry.Tracer // nil when tracing is off
	Log        *slog.Logger
}

// Do decides a call, sends it if it is to be sent, and records it. ctx ends when
// the agent hangs up. When Do returns, the answer may be given.
func (p *Pipeline) Do(ctx context.Context, c *call.Call, target Target) call.Answer {
	f := &flight{Pipeline: p, call: c, target: target, parser: target}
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

// DoLocally authenticates and records a read that the gateway answers itself, such as a
// request for a run's journal. serve is called once c has its caller.
func (p *Pipeline) DoLocally(ctx context.Context, c *call.Call, serve func() *call.Problem) (problem *call.Problem) {
	if c.Caller, problem = p.Authenticator.Authenticate(ctx, c.Credential); problem == nil {
		c.Effect = call.Read
		problem = serve()
	}
	(&flight{Pipeline: p, call: c}).finish(ctx, call.Answer{Problem: problem, Outcome: call.Done})
	return problem
}
