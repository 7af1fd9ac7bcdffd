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
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/loss"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Pipeline is the gateway under one config. It holds no state of any call. Each step is
// given only the parts that it uses.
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
	Breakers      *breaker.Set
	Stale         *breaker.Stale
	Approvals     *approval.Approvals
	Locks         *lock.Locks
	Journal       *journal.Journal
	Deliveries    *delivery.Deliveries
	Launches      *resume.Launches
	Steps         *steps.Steps
	Notifier      *notify.Notifier
	Loss          *loss.Guard
	Traffic       *traffic.Counter
	Advice        *Advice
	Verifications *jobs.Queue[Verification]
	// Latest returns the pipeline of the config that is in force.
	Latest func() *Pipeline
	// SideTarget returns the sender of a side call, in its upstream's protocol.
	SideTarget func(p *Pipeline, c *call.Call, tool *config.Tool, owner string) Sender
	Audit      *audit.Log
	Metrics    *telemetry.Metrics
	Tracer     *telemetry.Tracer // nil when tracing is off
	Log        *slog.Logger
}

// Do decides a call, sends it if it is to be sent, and records it. ctx ends when
// the agent hangs up. When Do returns, the answer may be given.
func (p *Pipeline) Do(ctx context.Context, c *call.Call, target Target) call.Answer {
	p.Metrics.Enter()
	defer p.Metrics.Leave()

	ctx, leave := enterRoom(ctx, p, c)
	defer leave()
	parsed, problem := p.receive(ctx, c, target)
	rec := p.newRecorder(c, parsed, target)
	if problem != nil {
		rec.unmatched = true
		return p.finisher().finish(ctx, rec, refusal(problem))
	}
	access, problem := p.admit(ctx, parsed, rec)
	if problem != nil {
		return p.finisher().finish(ctx, rec, refusal(problem))
	}
	ctx = access.watch(ctx)
	defer access.unwatch()

	if answer := enterLaunch(ctx, p, access); answer != nil {
		return p.finisher().finish(ctx, rec, answered(access.screenStored(ctx, *answer)))
	}
	if access.need != nil {
		access.rest()
	}
	approved, answer := p.awaitApproval(ctx, access, rec)
	if answer != nil {
		return p.finisher().finish(ctx, rec, answered(access.screenStored(ctx, rec.launch.fromAction(ctx, *answer))))
	}
	return p.carryOut(ctx, access, rec, approved, target)
}

// carryOut takes a call that is allowed the rest of the way. approved is nil unless the call
// needs approval.
func (p *Pipeline) carryOut(ctx context.Context, access *access, rec *recorder, approved *approved, target Sender) call.Answer {
	held, answer := p.claim(ctx, access, rec, approved)
	if answer != nil {
		return p.finisher().finish(ctx, rec, ending{held: held}.with(access.screenStored(ctx, rec.launch.fromAction(ctx, *answer))))
	}
	defer held.abandon()
	access.rest()

	queue := newQueuer(p, approved)
	refused := refuseAfterLoss(ctx, p.Loss, access)
	if refused == nil {
		refused = queue.takeTurn(ctx, access, held)
	}
	if refused == nil { // the gates' own commits may find a loss too
		refused = cmp.Or(gates{p.Locks, p.Limits, p.Queues}.pass(ctx, access, held, approved), refuseAfterLoss(ctx, p.Loss, access))
	}
	if refused == nil {
		newBeforeReader(p).attach(ctx, access, held)
	}
	access.steps.beforeSending()
	// The gates may have taken time. If the call has lost its access meanwhile, the agent is told
	// that, even if a gate has refused the call too.
	if problem := cmp.Or(access.check(ctx), refused, p.auditor().checkRoom(access)); problem != nil {
		return queue.finish(ctx, access, conclude(ctx, access, held, attempts{}, call.Answer{Problem: problem}))
	}
	if answer := rec.launch.announce(ctx, held); answer != nil {
		return p.finisher().finish(ctx, rec, stoppedByLaunch(ctx, access, held, *answer))
	}
	sent, result := p.newDispatch(access, rec, held, target).send(ctx)
	end := conclude(ctx, access, held, sent, access.screen(ctx, result))
	if mayRecover(access, end) {
		return p.finisher().finishAfterVerify(ctx, access, end)
	}
	return queue.finish(ctx, access, end)
}

// DoLocally authenticates and records a read that the gateway answers itself, such as a
// request for a run's journal. serve is called once c has its caller.
func (p *Pipeline) DoLocally(ctx context.Context, c *call.Call, serve func() *call.Problem) *call.Problem {
	caller, problem := p.Authenticator.AuthenticateCall(ctx, p.Config, c)
	if problem == nil {
		c.Caller, c.Effect = caller, call.Read
		problem = unrecordable(p.Audit.AwaitRoom(ctx, caller.Agent, ""))
	}
	if problem == nil {
		problem = serve()
	}
	rec := p.newRecorder(c, Parsed{}, nil)
	rec.hasRoom = problem == nil
	p.finisher().finish(ctx, rec, answered(call.Answer{Problem: problem, Outcome: call.Done}))
	return problem
}
