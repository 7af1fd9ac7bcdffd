package idempotency

import (
	"context"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

// mismatch refuses a call that found an action which is not quite its own.
func (s *subject) mismatch(r *record) *call.Problem {
	var p *call.Problem
	if s.basis == byIdentity && (r.Content != s.content || r.Caller != s.caller) {
		p = rivalProblem(r, r.Content == s.content)
	} else if r.Content != s.content {
		p = call.Refusef(call.KeyReused, "This call was not sent. Its idempotency key belongs to call %s, "+
			"which had other content. Use a new key for a new action, or send exactly the first content to retry it.", r.ID)
	} else if name, differs := differingHeader(r.Headers, s.headers, s.tool.Dedupe.Ignore.Headers); differs {
		p = call.Refusef(call.Duplicate, "This call was not sent. It differs from call %s only in the header %s, "+
			"so the gateway cannot tell whether it is a retry. An operator can settle that for this tool: "+
			"add headers.%s to dedupe.ignore if the header means nothing, or add %s to dedupe.headers if it makes another action.",
			r.ID, name, strings.ToLower(name), name)
		p.Next = call.AskHuman
	} else {
		return nil
	}
	p.DuplicateOf = r.ID
	return p
}

// rivalProblem refuses a call whose identity belongs to another's action.
func rivalProblem(r *record, sameContent bool) *call.Problem {
	state := "was already done"
	switch r.State {
	case call.Pending:
		state = "is already running"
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
		p.Outcome = r.State
	}
	return p
}

// answer gives the verdict on the retry of a finished action.
func (b *search) answer(ctx context.Context) error {
	r := b.found
	answer := call.Answer{Outcome: r.State, Response: r.response()}
	if b.repeatable() {
		answer.Repeat = b.repeatToken(b.base, r.ID)
	}
	notice := b.tool.Dedupe.Answer == config.AnswerNotice && b.call.Key == ""
	// An agent that hung up is owed the answer once. If it has left again, it is still owed.
	if r.Unseen && r.Caller == b.caller && (notice || b.basis == byRetry) && b.hold.Err() == nil {
		if seen, err := b.markSeen(ctx); err != nil || !seen {
			return err
		}
	}
	switch {
	case r.Caller != b.caller:
		answer.Response = nil
		answer.Problem = b.finished(r, "Its answer went to a caller with another credential, and is not shown to this one.")
	case answer.Response == nil && b.basis == byRetry:
		answer.Problem = b.finished(r, "Its answer was not kept. Sending the same call once more will do it again.")
	case answer.Response == nil:
		answer.Problem = b.finished(r, "Its answer was not kept; read the current state from the tool if you need it.")
	case !notice, b.verdict.Waited, r.Unseen:
		answer.Replayed = true
	default:
		answer.Problem = b.finished(r, "")
	}
	b.verdict.Answer = answer
	return nil
}

func (b *search) finished(r *record, more string) *call.Problem {
	if b.verdict.Doubtful {
		more = "You have made other changes since then, so things may have changed, and its result may no longer hold. " + more
	}
	return finishedProblem(r, more)
}

// stillUnknown refuses the retry of an unknown action.
func (b *search) stillUnknown(r *record) *call.Problem {
	p := unknownProblem(r)
	if b.basis == byRetry {
		left := max(b.heldFor(r), time.Second).Round(time.Second)
		p.Detail += " In " + left.String() + " at most, the same call will be taken for a new action, and sent."
	}
	return p
}

// markSeen uses up the one replay that an agent is owed after it hung up.
func (b *search) markSeen(ctx context.Context) (bool, error) {
	next := *b.found
	next.Unseen = false
	w := b.put(b.key, b.found, next)
	w.TTL = max(b.found.written.Add(w.TTL).Sub(b.store.Now()), time.Millisecond)
	result, err := store.Swap(ctx, b.store, w)
	if err == nil && !result.Applied {
		b.found, err = b.decode(b.key, result.Current)
	}
	return result.Applied, err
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
		"or ask a person to resolve that call.", r.ID)
	p.Outcome, p.DuplicateOf = call.Unknown, r.ID
	return p
}
