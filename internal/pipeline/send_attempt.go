package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/upstream"
)

// attempt sends the call once, to its upstream or else to a fallback. It returns a problem, and
// sends nothing, if the call has lost its access, its claim or its lock. agent ends when the agent
// hangs up or is revoked.
func (d *dispatch) attempt(agent context.Context, fallback *config.Fallback, report func(call.Result)) (call.Result, *call.Problem) {
	room := d.access.room
	room.Rest()
	attempt, problem := d.prepare(agent, fallback)
	if problem != nil {
		return call.Result{}, problem
	}
	ctx := agent
	// A write outlives its agent, because cutting it short would make its outcome unknown. A launch's model
	// call does too, so that the next launch has its answer.
	if d.sent.write || d.rec.launch.asksModel() {
		ctx = context.WithoutCancel(agent)
	}
	attempt.Live = func(faulty bool, carriesWrite func() bool) {
		d.access.watchStream(agent, carriesWrite)
		report(call.Result{Relayed: true, Faulty: faulty}) // now, because a stream may never end
	}
	attempt.Keep = func(writes []store.Write) { d.sent.kept = append(d.sent.kept, writes...) }
	attempt.Extend = func() (time.Time, error) { return d.held.extend(ctx, d.access.tool.Timeout, fallback != nil) }
	deadline, err := attempt.Extend()
	if err != nil {
		return call.Result{}, call.CannotAsk("its store", err)
	}
	attempt.Deadline = deadline
	if d.access.tool.Untimed() { // like a stream it may never end, and a half-open breaker may be waiting for it
		defer time.AfterFunc(d.access.tool.Timeout, func() { report(call.Result{Relayed: true}) }).Stop()
	}

	d.sent.count++
	room.DropAnswer()
	result := d.rec.trace.send(ctx, d.target, attempt, d.sent.count)
	result.Faulty = result.Faulty && !room.Starved()
	room.AwaitJudging(result.Response)
	d.rec.hide(attempt.Grant.Tokens())
	return d.interpret(result), nil
}

// prepare says where the next attempt goes and how, and gets its access token.
func (d *dispatch) prepare(agent context.Context, fallback *config.Fallback) (Attempt, *call.Problem) {
	access, tool, claim := d.access, d.access.tool, d.held.claim
	attempt := Attempt{
		Endpoint: d.endpoints.For(tool.Upstream.URL), Agent: agent, IfMatch: d.held.ifMatch, Harmless: !d.sent.write && !d.sent.once,
		InDoubt: d.sent.inDoubt, Cancellable: claim == nil || !claim.Lasting(), Late: newLate(access, d.held, d.sent.inDoubt, d.maxBody),
	}
	attempt.MostKept = d.rec.launch.mostKept()
	if fallback != nil {
		attempt.Endpoint, attempt.Fallback = d.endpoints.For(fallback.URL), call.FallbackURL
		attempt.Tool, attempt.Upstream = fallback.Tool, fallback.Upstream
	}
	if claim != nil && tool.KeyHeader != "" {
		attempt.Key = claim.UpstreamKey()
	}
	grant, problem := d.grant(agent, attempt.Endpoint)
	attempt.Grant = grant
	// This comes after grant, which may have authorized the call again under new rules.
	attempt.Whole = access.admission.judgesAnswer && !access.observer.on || access.isSide() || d.rec.delivery != nil || readsOutcome(tool)
	return attempt, problem
}

// grant gets an attempt's access token, if the caller is still allowed.
func (d *dispatch) grant(ctx context.Context, endpoint *upstream.Endpoint) (upstream.Grant, *call.Problem) {
	if d.sent.count > 0 { // carryOut has just checked before the first attempt
		if problem := d.access.check(ctx); problem != nil {
			return upstream.Grant{}, problem
		}
	}
	ctx = d.whileWanted(ctx)
	grant, problem := endpoint.Authorize(ctx, d.access.call)
	if !grant.Waited {
		return grant, problem
	}
	d.access.noteWait(problem == nil)
	return grant, cmp.Or(d.access.check(ctx), problem)
}

// interpret applies the tool's config to an attempt's result, and notes any doubt that it raises.
func (d *dispatch) interpret(result call.Result) call.Result {
	if _, redirected := errors.AsType[*upstream.Redirect](result.Err); redirected {
		result.Faulty = false // the upstream is alive, and would answer a resend in the same way
	}
	if refused := upstream.AsCredentialRefused(result.Err); refused != nil && !result.Relayed {
		result.Response = refused.Response // for unknown_when and the audit log
	}
	if result.Inconclusive && d.isHarmless() {
		result.Outcome = call.Failed
	}
	result, d.sent.conditionErr = applyConditions(d.access.call, d.access.tool, result, d.maxBody)
	d.sent.cutOff = d.sent.cutOff || result.Err != nil && result.Outcome == call.Unknown
	if !d.sent.write {
		return result
	}
	if result.Unsettled || d.sent.inDoubt && result.Outcome == call.Failed {
		d.held.claim.List() // another resend will not settle it, so an operator has to see it
	}
	d.sent.inDoubt = d.sent.inDoubt || result.Outcome == call.Unknown
	return result
}
