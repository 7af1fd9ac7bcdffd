package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	firstBackoff = 100 * time.Millisecond
	// longestBackoff is also the longest Retry-After that the gateway sits out.
	// The agent is given a longer one.
	longestBackoff = 5 * time.Second
)

// send sends the call through its breaker, retries it where that is safe, and
// then tries the fallbacks.
func (f *flight) send(ctx context.Context) call.Answer {
	f.doubt = f.claim != nil && f.claim.InDoubt()
	f.result = call.Result{Outcome: call.NotRun}

	report, refusal := f.Breakers.Allow(f.tool.Breaker, func() breaker.Source { return sourceOf(f.call, f.tool, f.Actions.Caller(f.call)) })
	if refusal != nil && f.enforce(refusal) == nil {
		report, refusal = func(call.Result) {}, nil
	}
	open := refusal != nil
	if !open {
		refusal = f.sendWithRetries(ctx, report)
	}
	if (open || f.result.Faulty) && !f.result.Relayed && ctx.Err() == nil {
		if answer, ok := f.fallBack(ctx); ok {
			return answer
		}
	}
	if open || refusal != nil && f.attempts == 0 {
		return call.Answer{Problem: refusal}
	}
	return f.answer("")
}

func (f *flight) sendWithRetries(ctx context.Context, report func(call.Result)) *call.Problem {
	defer func() { report(f.result) }()
	for retry := 0; ; retry++ {
		result, refusal := f.attempt(ctx, nil, report)
		if refusal != nil {
			return refusal
		}
		f.result = result
		if retry == f.tool.Retries || !f.mayRetry() || !f.backOff(ctx, retry) {
			return nil
		}
	}
}

// attempt sends the call once, to its upstream or else to a fallback, unless it
// has lost the right to be sent.
func (f *flight) attempt(ctx context.Context, fallback *config.Fallback, report func(call.Result)) (call.Result, *call.Problem) {
	attempt := Attempt{
		Endpoint: f.Endpoints.For(f.tool.Upstream.URL),
		InDoubt:  f.doubt, Agent: ctx, IfMatch: f.ifMatch, Whole: f.judgesAnswer && !f.observing() || f.errand != nil || readsOutcome(f.tool),
		Live: func(faulty bool) {
			f.watchStream()
			report(call.Result{Relayed: true, Faulty: faulty}) // a stream may never end
		},
	}
	attempt.Cancellable, attempt.Late = f.claim == nil || !f.claim.Lasting(), lateFor(f)
	if fallback != nil {
		attempt.Endpoint, attempt.Fallback, attempt.Tool = f.Endpoints.For(fallback.URL), call.FallbackURL, fallback.Tool
		attempt.Upstream = fallback.Upstream
	}
	var problem *call.Problem
	if attempt.Grant, problem = f.grant(ctx, attempt.Endpoint); problem != nil {
		return call.Result{}, problem
	}
	if f.claim != nil {
		// A write that is cut short has an unknown outcome, so it outlives the agent.
		ctx = context.WithoutCancel(ctx)
		if f.tool.KeyHeader != "" {
			attempt.Key = f.claim.UpstreamKey()
		}
	}
	attempt.Extend = func() (time.Time, error) { return f.nextDeadline(ctx, fallback != nil) }
	var err error
	if attempt.Deadline, err = attempt.Extend(); err != nil {
		return call.Result{}, call.CannotAsk("its store", err)
	}
	f.attempts++
	result := f.sendTraced(ctx, attempt)
	if _, redirected := errors.AsType[*upstream.Redirect](result.Err); redirected {
		result.Faulty = false // the upstream is alive, and would answer a resend the same
	}
	result, f.unread = reread(f.call, f.tool, result, f.Config.Requests.MaxBody)
	if tokens := attempt.Grant.Tokens(); len(tokens) > 0 {
		f.request() // makes the redactor
		f.redactor = f.redactor.With(tokens...)
	}
	if f.claim != nil && (result.Unsettled || f.doubt && result.Outcome == call.Failed) {
		f.claim.List() // sending it again will not settle it
	}
	f.doubt = f.doubt || f.claim != nil && result.Outcome == call.Unknown
	return result, nil
}

// nextDeadline returns the time, one time-out from now, until which the call may be sent.
// A write's claim and lock are first made to last that long.
func (f *flight) nextDeadline(ctx context.Context, diverted bool) (time.Time, error) {
	if f.claim == nil {
		return time.Now().Add(f.tool.Timeout), nil
	}
	deadline, err := f.claim.Confirm(ctx, diverted)
	if err == nil && f.lock != nil {
		err = f.lock.Confirm(ctx)
	}
	return deadline, err
}

// grant gets an attempt's access token, for a caller who is still allowed.
func (f *flight) grant(ctx context.Context, endpoint *upstream.Endpoint) (upstream.Grant, *call.Problem) {
	if f.attempts > 0 {
		if problem := f.stillAllowed(ctx); problem != nil {
			return upstream.Grant{}, problem
		}
	}
	if f.doubt { // worth settling without the agent
		ctx = context.WithoutCancel(ctx)
	}
	grant, problem := endpoint.Authorize(ctx, f.call)
	if grant.Waited {
		f.waited = problem == nil
		problem = cmp.Or(f.stillAllowed(ctx), problem)
	}
	return grant, problem
}

func (f *flight) mayRetry() bool {
	if !f.result.Faulty || f.result.Relayed {
		return false
	}
	return !f.doubt || f.claim.Resendable()
}

// backOff waits before a retry, and reports whether to go on. An agent that has
// left needs no retry, but a doubt is worth settling without it.
func (f *flight) backOff(ctx context.Context, retry int) bool {
	if f.result.RetryAfter > min(longestBackoff, f.tool.Timeout) {
		return false
	}
	if f.doubt {
		ctx = context.WithoutCancel(ctx)
	}
	ceiling := min(firstBackoff<<retry, longestBackoff)
	timer := time.NewTimer(max(ceiling/2+rand.N(ceiling/2), f.result.RetryAfter))
	defer timer.Stop()
	select {
	case <-timer.C:
		f.waited = true
		return true
	case <-ctx.Done():
		return false
	}
}

// outcome is what all the attempts together say.
func (f *flight) outcome() call.Outcome {
	switch outcome := f.result.Outcome; {
	case f.doubt && outcome != call.Done:
		return call.Unknown
	case f.claim == nil && outcome == call.Unknown:
		return call.Failed // a read leaves nothing in doubt
	default:
		return outcome
	}
}

// refusedInDoubt reports whether the tool refused a resend. The refusal may be of the first
// attempt's own making, as with the 404 of a DELETE, so it must not pass for the action's answer.
func (f *flight) refusedInDoubt() bool {
	return f.doubt && f.result.Outcome == call.Failed && !f.observing()
}

// answer turns the last result into an answer.
func (f *flight) answer(fallback call.FallbackKind) call.Answer {
	answer := call.Answer{Outcome: f.outcome(), Response: f.result.Response, Fallback: fallback}
	stopped := f.stopped.Load()
	switch {
	case stopped != nil && (f.result.Relayed || f.claim == nil || answer.Outcome == call.NotRun):
		answer.Problem = cutShort(stopped, answer.Outcome)
	case f.result.Err != nil:
		answer.Problem = f.failure(answer.Outcome)
	case f.refusedInDoubt():
		answer.Problem = resendRefused(f.call, f.claim.InDoubt())
		return answer
	default:
		answer.Reply = f.result.Reply
		return answer
	}
	answer.Response = nil
	return answer
}
