package idempotency

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// answer gives the verdict on the retry of an action that has ended. Mostly that is a replay of
// the stored answer. If it cannot or must not be replayed, the call is told that it is a duplicate.
func (s *search) answer(ctx context.Context, r *record) error {
	l := s.lookup
	// With dedupe.answer: notice, a retry without a key is told that it is a duplicate, so that a
	// model does not take an old result for a new one.
	notice := l.tool.Dedupe.Answer == config.AnswerNotice && l.agentKey.text == ""

	// An agent that hung up is owed one replay, even under notice, under dedupe.by: retry or with a
	// new made-up key. This call uses it up, unless the agent has hung up again.
	if r.Unseen && l.owns(r) && (r.Status != 0 || l.basis == byRetry || r.ShownOnce) && s.agent.Err() == nil && s.how.Delivery == nil {
		if seen, err := s.setSeen(ctx, r); err != nil || !seen {
			return err
		}
	}

	answer := call.Answer{Outcome: r.State, Response: r.response()}
	if l.repeatable() {
		answer.Repeat = s.names.repeatToken(l.baseKey, r.ID)
	}
	switch {
	case !l.owns(r):
		answer.Response = nil
		answer.Problem = s.duplicate(r, "Its answer went to a caller with another credential, and is not shown to this one.")
	case answer.Response == nil && l.basis == byRetry:
		answer.Problem = s.duplicate(r, "Its answer was not kept. Sending the same call once more will do it again.")
	case answer.Response == nil:
		answer.Problem = s.duplicate(r, "Its answer was not kept; read the current state from the tool if you need it. "+
			"An operator can supply a result, which the same call will then get, with `toolgw calls resolve "+cmp.Or(r.SentBy, r.ID)+" --done --result JSON`.")
	case l.isRenumberedBatch(r):
		answer.Problem = s.duplicate(r, "Its answer has the ids of the first batch.")
	case !notice, s.verdict.Waited, r.Unseen, r.Accepted:
		answer.Replayed = true
	default:
		answer.Problem = s.duplicate(r, "")
	}
	s.verdict.Answer = answer
	return nil
}

// setSeen records that the agent now has r's answer. It returns false if another call changed the
// record first, and has then read the slots again.
func (s *search) setSeen(ctx context.Context, r *record) (bool, error) {
	result, err := s.records.swap(ctx, s.records.putSeen(r))
	if err == nil && !result.Applied {
		err = s.reload(ctx)
	}
	return result.Applied, err
}

// isRenumberedBatch reports whether the call is a JSON-RPC batch with other ids than r's. The adapter
// gives a single answer its new id, but cannot know which answer of a batch belongs to which request.
func (l *lookup) isRenumberedBatch(r *record) bool {
	if l.call.Operation.Protocol != call.JSONRPC || jsontext.Value(l.call.Body.Args).Kind() != '[' {
		return false
	}
	return r.Content != l.content.former && r.Content != l.content.whole && !slices.Contains(r.Others, l.content.whole)
}

// duplicate tells a retry that its action has ended. more is added to the text.
func (s *search) duplicate(r *record, more string) *call.Problem {
	if s.verdict.Doubtful {
		more = "You have made other changes since then, so things may have changed, and its result may no longer hold. " + more
	}
	return finishedProblem(r, more)
}

// stillUnknown refuses the retry of an unknown action.
func (s *search) stillUnknown(r *record) *call.Problem {
	p := unknownProblem(r)
	if s.lookup.basis == byRetry {
		left := max(s.arrival().blockedFor(r), time.Second).Round(time.Second)
		p.Detail += " In " + left.String() + " at most, the same call will be taken for a new action, and sent."
	}
	return p
}
