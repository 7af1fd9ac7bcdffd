package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// promptTime is the age up to which a call that a reload has overtaken may still be sent as the old
// config says. Without it, rotating a credential under load would refuse calls that waited for nothing.
const promptTime = 250 * time.Millisecond

// authorizeAgain puts a call that has waited to the config that is in force now. If a new config
// does not plainly let it go on, the agent is told to send it again, to have it decided afresh.
func (a *access) authorizeAgain(ctx context.Context, now authorizer) (admission, *call.Problem) {
	caller, problem := now.authenticator.Authenticate(ctx, now.config, a.call.Credential)
	if problem != nil {
		return admission{}, problem
	}
	before := a.admission
	if u := now.config.Upstream(a.tool.Upstream.Name); u != nil && u.Observe {
		return before, nil // observe mode refuses nothing
	}
	tool := before.tool
	if now.config != before.config {
		tool = now.config.Counterpart(before.config, tool, a.call)
	}
	changed := now.config.Policy.Version != before.config.Policy.Version || now.config.Auth.AuthZEN != nil && before.config.Auth.AuthZEN == nil
	// A call that came in observe mode may have passed over refusals.
	if tool == nil || a.observer.on || !sameCaller(caller, a.call.Caller) || changed && readLoosely(a.call) {
		if !a.waited && time.Since(a.call.Time) < promptTime {
			return before, nil
		}
		return admission{}, policyChanged()
	}
	trial := *a.call // the call keeps the effect, identity and lock with which it was claimed
	trial.Caller.Scopes, trial.Caller.Claims = caller.Scopes, caller.Claims
	renewed, problem := now.authorize(ctx, &trial, tool, a.observer, a.freshSteps(now.config))
	newlyRefused := changed && renewed.verdict.Problem != nil
	newlyNeedsApproval := isStricter(renewed.verdict.Approval, a.need)
	// The adapter has already let the tool deliver its result later, where a new rule would not see it.
	resultWouldEscape := renewed.judgesAnswer && !before.judgesAnswer && a.resultMayComeLater
	if newlyRefused || newlyNeedsApproval || resultWouldEscape {
		return admission{}, policyChanged()
	}
	return renewed, problem
}

// sameCaller reports whether a credential still stands for the same party. It may not, if an API key
// was given to another agent, its issuer was removed while anonymous calls are let in, or other claims
// are read.
func sameCaller(a, b call.Caller) bool {
	return a.Agent == b.Agent && a.User == b.User && a.Run == b.Run && a.Anonymous == b.Anonymous
}

// readLoosely reports whether a call was let through with a fault that a new policy may not overlook:
// a body that was taken as plain bytes, or an operation that is in doubt.
func readLoosely(c *call.Call) bool { return c.Body.ParseErr != nil || c.Operation.Unclear }
