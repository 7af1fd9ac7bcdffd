package pipeline

import (
	"context"
	"sync/atomic"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// access is a call's permission to go on, kept up to date while the call runs. A caller can be
// revoked at any moment, and the config can be replaced while the call waits.
type access struct {
	call *call.Call
	// tool says how the call is sent. It stays that of the config under which the call arrived,
	// while admission.tool follows reloads.
	tool      *config.Tool
	admission admission
	rec       *recorder
	room      *limit.Room
	observer  *observer
	steps     *stepReader
	// need is why the call has to be approved, or nil.
	need *authz.Need
	// breakerOpen is set if an open breaker kept the Resolver from asking the upstream, or the call
	// HeedsBreaker. Such a call may be replayed or go to a fallback, but is not sent to its upstream.
	breakerOpen *call.Problem
	// resultMayComeLater is as in Parsed.
	resultMayComeLater bool

	revocations *authz.Revocations
	latest      func() *Pipeline
	halter      halter

	// waited is set from a wait until the call has been authorized again.
	waited bool

	cancel       context.CancelFunc
	stopWatching func()
	// lost is set, from another goroutine, once the call has lost its access.
	lost atomic.Pointer[call.Problem]
}

// watch returns a context that also ends when the caller is revoked. unwatch must be called, and
// does not cancel the context, because the adapter still needs it to end a stream after Do.
func (a *access) watch(ctx context.Context) context.Context {
	ctx, a.cancel = context.WithCancel(ctx)
	a.stopWatching = a.revocations.Watch(a.call, func(problem *call.Problem) {
		if problem.Code == call.Revoked {
			a.lose(problem)
		}
	})
	return ctx
}

func (a *access) unwatch() { a.stopWatching() }

func (a *access) lose(problem *call.Problem) {
	a.lost.Store(problem)
	a.cancel()
	if problem.Code == call.Revoked { // a write that is with its tool goes on, but no longer keeps others out
		a.room.Leave()
	}
}

// isSide reports whether this is a side call, which is always allowed.
func (a *access) isSide() bool { return a.rec.side != nil }

// rest gives back the memory with which the request was checked, so that other calls need not wait while
// this one does. It first makes the request's record, which needs that memory too.
func (a *access) rest() {
	a.rec.request()
	a.room.Rest()
}

// noteWait makes the next check authorize the call again, if waited is set.
func (a *access) noteWait(waited bool) { a.waited = a.waited || waited }

// check returns the problem of a call that may no longer go on. It is called after every step
// that takes time. It always checks revocations. After a wait or a reload it authorizes the call again.
func (a *access) check(ctx context.Context) *call.Problem {
	if problem := a.lost.Load(); problem != nil || a.isSide() {
		return problem
	}
	ctx = context.WithoutCancel(ctx)
	if now := a.latest(); a.waited || now.Config != a.admission.config {
		renewed, problem := a.authorizeAgain(ctx, now.authorizer())
		if problem != nil {
			return problem // waited stays set, or the next check would let the call go to a fallback
		}
		a.waited, a.admission, a.rec.policyVersion = false, renewed, renewed.config.Policy.Version
	}
	return a.revocations.Check(ctx, a.call)
}

// screen withholds an answer that the policy refuses. Replays and fallbacks are judged like fresh
// answers, or else asking twice would get around a rule.
func (a *access) screen(ctx context.Context, answer call.Answer) call.Answer {
	admitted := a.admission
	if !admitted.judgesAnswer || answer.Response == nil {
		return answer
	}
	verdict, _ := a.steps.judge(ctx, admitted.variables, func() authz.Verdict { // after an error the answer is withheld
		return authz.JudgeAnswer(admitted.config, admitted.tool, admitted.variables, answer.Response, answer.Outcome)
	})
	if problem := a.observer.enforce(verdict.Problem); problem != nil {
		return call.Answer{Problem: a.halter.obey(ctx, a.rec, verdict, problem)}
	}
	return answer
}

// screenStored is screen for an answer from the store, such as a replay. Finding it took time,
// in which the caller may have been revoked.
func (a *access) screenStored(ctx context.Context, answer call.Answer) call.Answer {
	if problem := a.check(ctx); problem != nil {
		return call.Answer{Problem: problem}
	}
	a.room.Rest()
	a.room.AwaitJudging(answer.Response)
	return a.screen(ctx, answer)
}
