package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// answer gives the verdict on the retry of an action that has ended. Mostly that is a replay of
// the stored answer. If it cannot or must not be replayed, the call is told that it is a duplicate.
func (s *search) answer(ctx context.Context, r *record) error {
	l := s.lookup
	// With dedupe.answer: notice, a retry without a key is told that it is a duplicate, so that a
	// model does not take an old result for a new one.
	notice := l.tool.Dedupe.Answer == config.AnswerNotice && l.call.Key == ""

	// Under notice and under dedupe.by: retry, an agent that hung up gets one replay. This call
	// uses it up, unless the agent has hung up again.
	if r.Unseen && r.Caller == l.exactCaller && (notice || l.basis == byRetry) && s.agent.Err() == nil {
		if seen, err := s.setSeen(ctx, r); err != nil || !seen {
			return err
		}
	}

	answer := call.Answer{Outcome: r.State, Response: r.response()}
	if l.repeatable() {
		answer.Repeat = s.names.repeatToken(l.baseKey, r.ID)
	}
	switch {
	case r.Caller != l.exactCaller:
		answer.Response = nil
		answer.Problem = s.duplicate(r, "Its answer went to a caller with another credential, and is not shown to this one.")
	case answer.Response == nil && l.basis == byRetry:
		answer.Problem = s.duplicate(r, "Its answer was not kept. Sending the same call once more will do it again.")
	case answer.Response == nil:
		answer.Problem = s.duplicate(r, "Its answer was not kept; read the current state from the tool if you need it.")
	case !notice, s.verdict.Waited, r.Unseen:
		answer.Replayed = true
	default:
		answer.Problem = s.duplicate(r, "")
	}
	s.verdict.Answer = answer
	return nil
}

// setSeen records that the agent now has r's answer, without extending r's window. It returns
// false if another call changed the record first, and leaves the newer record in s.found.
func (s *search) setSeen(ctx context.Context, r *record) (bool, error) {
	next := *r
	next.Unseen = false
	w := s.records.put(s.lookup.key, r, next)
	w.TTL = max(r.written.Add(w.TTL).Sub(s.records.now()), time.Millisecond)
	result, err := s.records.swap(ctx, w)
	if err == nil && !result.Applied {
		s.found, err = s.records.decode(s.lookup.key, result.Current)
	}
	return result.Applied, err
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
		left := max(s.blockedFor(r), time.Second).Round(time.Second)
		p.Detail += " In " + left.String() + " at most, the same call will be taken for a new action, and sent."
	}
	return p
}
