package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Verdict is what Begin decides. Either the call gets the Claim and is to be sent, or it gets
// the Answer and must not be sent.
type Verdict struct {
	Claim  *Claim
	Answer call.Answer
	// Action is the id of the call's action, and Key is its key in the store. They
	// are empty if the call belongs to no action.
	Action string
	Key    string
	// SentBy is the last earlier call of the action that may have reached the tool. It is empty if
	// there is none, or if the action has ended without being resolved.
	SentBy string
	// Waited is set if the call waited for another call of the same action.
	Waited bool
	// Unknown is set if the call is refused because its action's outcome is unknown.
	Unknown bool
	// Doubtful is set if a call without a key is stopped as a retry, but may well be a repeat:
	// the agent had the first answer, and has made other writes since.
	Doubtful bool
}

// Answered reports whether the verdict has an answer.
func (v Verdict) Answered() bool { return v.Answer.Problem != nil || v.Answer.Response != nil }

// Beginning holds the options of Begin.
type Beginning struct {
	// Intent is a JSON value that says who is about to send what. It is stored with the claim,
	// and becomes the call's audit record if the gateway dies.
	Intent []byte
	// Reserve makes the claim a reservation, for a call that must still wait for something, such
	// as a lock. If its gateway dies before Confirm, nothing can have been sent, so the action
	// is freed and does not turn unknown.
	Reserve bool
	// Apart makes the call an action of its own, which no other call finds.
	Apart bool
	// Remember deduplicates the call by its content even if its tool would not. The retry of an
	// approved call needs that, or it would ask for approval again.
	Remember bool
	// StillNeeded is asked about an action that has outlived its window because of Keep, and reports
	// whether it still stops this call. With nil it does not.
	StillNeeded func(ctx context.Context, ended time.Time, window time.Duration) (bool, error)
	// Waited says that the call has been waiting for its action's outcome, so that it is surely a retry.
	Waited bool
	// BeforeWait, unless it is nil, is called before each wait for another call of the action.
	BeforeWait func()
	// Attached is the first value for Claim.Attach.
	Attached []byte
	// Delivery is set if the gateway makes the call for its agent.
	Delivery *Delivery

	// Look asks what would happen, and claims nothing. If the call could be sent, the verdict has
	// neither a claim nor an answer. Its Action is then the id of the earlier action that a claim
	// would continue, if there is one.
	Look bool
	// Follow goes with Look. It is the key of an action to look at in place of the call's own.
	Follow string
}

// Begin decides whether a call that is not a read may be sent. If its action is new, Begin claims
// it and stores its intent, in one write. If the action exists, Begin answers the call from it.
// If another call of the action is still running, Begin first waits for that one, until the
// tool's hold has passed or ctx ends.
func (a *Actions) Begin(ctx context.Context, c *call.Call, tool *config.Tool, how Beginning) Verdict {
	l, problem := a.names.lookupOf(c, tool, how)
	if problem != nil {
		return Verdict{Answer: call.Answer{Problem: problem}}
	}
	if how.Follow != "" {
		l.key, l.aliases = how.Follow, nil
	}
	s := search{
		names: a.names, records: a.records, marks: a.marks, claims: a.claims, leases: a.leases,
		lookup: l, how: how, agent: ctx, arrived: a.records.now(), began: time.Now(), slots: l.slots(),
		verdict: Verdict{Waited: how.Waited},
	}
	// The store is not interrupted when the agent hangs up. A claim might be written without
	// our knowing, and its action would turn unknown although it was never sent.
	if err := s.run(context.WithoutCancel(ctx)); err != nil {
		if s.tentative != nil {
			s.tentative.abandon()
		}
		return Verdict{Answer: call.Answer{Problem: call.CannotAsk("its store", err)}, Waited: s.verdict.Waited}
	}
	if s.verdict.Answered() {
		s.verdict.Action, s.verdict.Key, s.verdict.Unknown = s.found.ID, s.found.key, s.found.State == call.Unknown
		s.verdict.SentBy = s.found.sentBy()
	}
	return s.verdict
}
