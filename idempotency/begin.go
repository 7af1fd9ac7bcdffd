package idempotency

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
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
	// Attached is the first value for Claim.Attach.
	Attached []byte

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
	hold := tool.Hold
	if l.basis == byRetry {
		hold = tool.RetryHold
	}
	s := search{
		names: a.names, records: a.records, marks: a.marks, claims: a.claims, leases: a.leases,
		lookup: l, how: how, agent: ctx, arrived: a.records.now(), holdUntil: time.Now().Add(hold),
	}
	// The store is not interrupted when the agent hangs up. A claim might be written without
	// our knowing, and its action would turn unknown although it was never sent.
	if err := s.run(context.WithoutCancel(ctx)); err != nil {
		s.refuse(call.CannotAsk("its store", err))
		return s.verdict
	}
	if s.verdict.Answered() && s.found != nil {
		s.verdict.Action, s.verdict.Key, s.verdict.Unknown = s.found.ID, l.key, s.found.State == call.Unknown
	}
	return s.verdict
}

// claim tries to replace the record that was found, or the lack of one, with a pending record. If
// another call has written first, s.found becomes that call's record.
func (s *search) claim(ctx context.Context) error {
	key := s.lookup.key
	if s.how.Look {
		s.verdict.Action, s.verdict.Key = s.lookup.continuedID(s.found), key
		return nil
	}
	c := s.newClaim()
	w := s.records.put(key, s.found, c.record)
	c.record.key, c.record.token = key, w.Token

	// The claim is added before it is written. Otherwise a sweep could find a pending record
	// that nobody holds, and turn it unknown.
	s.claims.add(c)
	results, err := s.records.commit(ctx, append([]store.Write{w}, c.refusals.readInBatch()...))
	if err != nil {
		c.abandon()
		return err
	}
	if !results[0].Applied {
		s.claims.remove(c)
		s.found, err = s.records.decode(key, results[0].Current)
		return err
	}
	if len(results) > 1 {
		c.refusals.decode(results[1].Current)
	}
	s.verdict.Claim, s.verdict.Action, s.verdict.Key = c, c.record.ID, key
	return nil
}

// newClaim returns a claim whose pending record has not been stored yet.
func (s *search) newClaim() *Claim {
	l, old, now := s.lookup, s.found, s.records.now()
	c := &Claim{
		names: s.names, records: s.records, marks: s.marks, claims: s.claims, lease: s.leases.duration,
		lookup: l, refusals: refusals{key: l.loopKey}, confirmed: time.Now(), removed: make(chan struct{}),
	}
	c.record = record{
		ID: cmp.Or(l.continuedID(old), l.call.ID), State: call.Pending, Basis: l.basis, Began: now.UnixMicro(), Window: l.window.Microseconds(),
		Content: l.content, Caller: l.exactCaller, Headers: l.headers,
		Sender: s.leases.self, Call: l.call.ID, SendBy: now.Add(l.tool.Timeout).UnixMicro(), Intent: s.how.Intent, Attached: s.how.Attached,
		Reserved: s.how.Reserve, Observed: l.tool.Upstream.Observe,
		Harmless: (l.basis == byCall || l.basis == byRetry) && l.call.Effect == call.Idempotent,
		Keyed:    l.tool.KeyHeader != "",
		MarkTTL:  l.tool.Upstream.LongestWindow.Microseconds(),
	}
	if l.call.Sets != "" {
		c.record.Sets = s.marks.setKey(l.call.Upstream, l.call.Sets)
	}
	if old != nil && old.State == call.Unknown { // this claim resends it
		c.record.Began, c.record.Doubt, c.earlier = old.Began, true, old.Attached
		c.record.Harmless = c.record.Harmless && old.Harmless
		if s.how.Reserve { // until it is sent, the action holds what the earlier call took
			c.record.Attached = old.Attached
		}
	}
	return c
}
