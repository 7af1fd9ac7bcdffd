package idempotency

import (
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// mismatch returns nil if the call is a true retry of r. Otherwise the call has found r by its key
// or its identity, or differs from it in a header, and mismatch returns the refusal.
func (l *lookup) mismatch(r *record) *call.Problem {
	p := l.difference(r)
	if p != nil {
		p.DuplicateOf = r.ID
	}
	return p
}

func (l *lookup) difference(r *record) *call.Problem {
	if l.basis == byIdentity && (!l.sameContent(r) || !l.owns(r)) {
		return identityTakenProblem(r, l.sameContent(r))
	}
	if r.Request == l.request && !r.fromFormat1() || r.ID == l.retryOf {
		return nil
	}
	if !l.sameContent(r) {
		return call.Refusef(call.KeyReused, "This call was not sent. Its idempotency key belongs to call %s, "+
			"which had other content. Use a new key for a new action, or send exactly the first content to retry it.", r.ID)
	}
	name, differs := differingHeader(r.Headers, l.headers, l.headerCounts)
	if !differs {
		return nil
	}
	p := call.Refusef(call.Duplicate, "This call was not sent. It differs from call %s only in the header %s, "+
		"so the gateway cannot tell whether it is a retry. An operator can settle that for this tool: "+
		"add headers.%s to dedupe.ignore if the header means nothing, or add %s to dedupe.headers if it makes another action.",
		r.ID, name, strings.ToLower(name), name)
	p.Next = call.AskHuman
	return p
}

// identityTakenProblem refuses a call whose dedupe.identity belongs to an action with other
// content, or of another caller.
func identityTakenProblem(r *record, sameContent bool) *call.Problem {
	state := "was already done"
	switch r.State {
	case call.Pending:
		state = "is already running"
	case queued:
		state = "is already queued"
	case call.Unknown:
		state = "was already sent with an unknown outcome"
	}
	whose := "with other content"
	if sameContent {
		whose = "by another caller"
	}
	p := call.Refusef(call.Duplicate, "This call was not sent, because the same action %s, %s, as call %s. "+
		"Rewording it will not help. If a second one is really needed, ask a person.", state, whose, r.ID)
	if sameContent {
		p.Outcome = r.outcome()
	}
	return p
}

func finishedProblem(r *record, more string) *call.Problem {
	what := "was already done"
	if r.State == call.Failed {
		what = "was already refused by the tool"
	}
	p := call.Refusef(call.Duplicate, "This action %s at %s, as call %s. It was not done again. %s",
		what, r.written.UTC().Format(time.RFC3339), r.ID, more)
	p.Detail, p.Outcome, p.DuplicateOf = strings.TrimSpace(p.Detail), r.State, r.ID
	return p
}

func inProgressProblem(r *record) *call.Problem {
	p := call.Refusef(call.InProgress, "This action is still running as call %s, and was not sent a second time. "+
		"Wait, then send exactly the same call again to get its result.", r.ID)
	p.Outcome, p.DuplicateOf = call.Pending, r.ID
	return p
}

func unknownProblem(r *record) *call.Problem {
	p := call.Refusef(call.OutcomeUnknown, "This action was sent before, as call %s, and may or may not have happened. "+
		"It was not sent again. Do not reword it or try another way: check the tool's state with a read, "+
		"or ask a person to resolve that call.", r.sentBy())
	p.Outcome, p.DuplicateOf = call.Unknown, r.ID
	return p
}
