package idempotency

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

// Verdict says what is to become of a call: it has the Claim to send its
// action, or else it gets the Answer.
type Verdict struct {
	Claim  *Claim
	Answer call.Answer
	// Action is the id of the call's action and Key its place in the store. They
	// are empty if the call belongs to none.
	Action string
	Key    string
	// Waited is set if the call waited for a twin.
	Waited bool
	// Unknown is set if the call is refused because of an unknown action.
	Unknown bool
	// Doubtful is set if a keyless call is stopped that may well be meant: the agent had the
	// first answer, and has made other writes since.
	Doubtful bool
}

// Answered reports whether the verdict has an answer.
func (v Verdict) Answered() bool { return v.Answer.Problem != nil || v.Answer.Response != nil }

// Beginning says how an action is to be claimed.
type Beginning struct {
	// Intent is a JSON value that says who is about to send what.
	Intent []byte
	// Reserve is for a call that has more to wait for. If its gateway dies before
	// Confirm, the action is freed and does not turn unknown.
	Reserve bool
	// Apart makes the call an action of its own, which no other call finds.
	Apart bool
	// Remember makes even a call that would always be forwarded an action by its content.
	Remember bool
	// Attached is as for Claim.Attach.
	Attached []byte

	// Look claims nothing. If the call could be sent, the verdict has neither a claim
	// nor an answer, and its Action is the id that a claim would keep, if any.
	Look bool
	// Follow, with Look, is the key of an action to take for the call's own.
	Follow string
}

// Begin claims the action of a call that is not a read, and records its intent in
// the same write. If the action exists already, Begin answers
// the call from it, after waiting up to the tool's hold for a twin that is
// running. The end of ctx ends that wait.
func (a *Actions) Begin(ctx context.Context, c *call.Call, tool *config.Tool, how Beginning) Verdict {
	s, problem := a.subjectOf(c, tool, how)
	if problem != nil {
		return Verdict{Answer: call.Answer{Problem: problem}}
	}
	hold := tool.Hold
	if s.basis == byRetry {
		hold = tool.RetryHold
	}
	b := search{Actions: a, subject: s, how: how, arrived: a.store.Now(), holdUntil: time.Now().Add(hold), hold: ctx}
	// A claim whose reply is not awaited would be left behind.
	ctx = context.WithoutCancel(ctx)

	s.key = cmp.Or(how.Follow, s.key)

	// Most actions are new, so a claim's first step assumes that there is no record.
	var err error
	if s.plain != "" && how.Follow == "" {
		err = b.preferPlain(ctx)
	}
	if err == nil && how.Look {
		b.found, err = a.load(ctx, s.key)
	}
	for err == nil && b.verdict.Key == "" && !b.verdict.Answered() {
		err = b.step(ctx)
	}
	if err != nil {
		b.refuse(call.CannotAsk("its store", err))
	} else if b.verdict.Answered() && b.found != nil {
		b.verdict.Action, b.verdict.Key, b.verdict.Unknown = b.found.ID, s.key, b.found.State == call.Unknown
	}
	return b.verdict
}

// search is the state of one Begin.
type search struct {
	*Actions
	*subject
	how       Beginning
	arrived   time.Time // by the store's clock
	hold      context.Context
	holdUntil time.Time
	pause     time.Duration

	found   *record // as last seen
	verdict Verdict
}

// preferPlain finds an action that format 1 stored without its operation's header in its name.
func (b *search) preferPlain(ctx context.Context) error {
	r, err := b.load(ctx, b.plain)
	if r != nil && b.mismatch(r) == nil {
		b.key = b.plain
	}
	return err
}

// step reaches a verdict, or else a newer view of the record.
func (b *search) step(ctx context.Context) error {
	r := b.found
	if r == nil || r.State == call.NotRun {
		return b.claim(ctx)
	}
	// A rival that is still running may yet fail, and leave the identity free.
	running := r.State == call.Pending || r.State == call.Unknown && b.held(r.Call) != nil
	// A resend keeps the upstream's key, which a new action would not.
	resendable := r.State == call.Unknown && r.resendable(b.subject, b.store.Now())
	expired := r.State == call.Unknown && !resendable && r.Basis == byContent && r.age(b.store.Now()) > longWindow
	switch repeat := !running && b.isRepeat(r); {
	case expired, repeat && r.State == call.Unknown:
		return b.setAside(ctx)
	case repeat:
		return b.claim(ctx)
	case b.isUnlike(r):
		b.basis, b.key, b.found = byCall, asideKey(b.call.ID), nil
		return nil
	}
	var after sequel
	if r.State == call.Done {
		var err error
		if after, err = b.sequelOf(ctx, b.subject, r); err != nil {
			return err
		}
	}
	// A look whose answer was lost is better made anew than answered from before other writes.
	if after.ended || after.wrote && !b.verdict.Waited && !guess.Kind(b.call.Guess).Changes() {
		return b.claim(ctx)
	}
	if problem := b.mismatch(r); problem != nil && (!running || b.basis != byIdentity) {
		if b.refuse(problem); b.basis == byIdentity && r.State == call.Done && b.repeatable() {
			b.verdict.Answer.Repeat = b.repeatToken(b.base, r.ID)
		}
		return nil
	}
	switch {
	case running:
		return b.await(ctx)
	case resendable:
		return b.claim(ctx)
	case r.State == call.Unknown:
		b.refuse(b.stillUnknown(r))
		return nil
	default:
		b.verdict.Doubtful = after.wrote && b.basis == byContent && !r.Unseen && !b.verdict.Waited
		return b.answer(ctx)
	}
}

func (b *search) refuse(p *call.Problem) { b.verdict.Answer = call.Answer{Problem: p} }

func (b *search) claim(ctx context.Context) error {
	if b.how.Look {
		b.verdict.Action, b.verdict.Key = b.inherited(b.found), b.key
		return nil
	}
	c := b.newClaim(b.subject, b.found, b.how)
	w := b.put(b.key, b.found, c.record)
	c.record.key, c.record.token = b.key, w.Token

	results, err := b.store.Commit(ctx, store.Batch{Writes: append([]store.Write{w}, c.refusals.peek()...)})
	switch {
	case err != nil:
		c.abandon()
	case results[0].Applied:
		b.verdict.Claim, b.verdict.Action, b.verdict.Key = c, c.record.ID, b.key
		if len(results) > 1 {
			c.refusals.read(results[1].Current)
		}
	default:
		c.forget()
		b.found, err = b.decode(b.key, results[0].Current)
	}
	return err
}

// await waits a little for a running twin, and looks again.
func (b *search) await(ctx context.Context) error {
	var settled <-chan struct{}
	wait := time.Until(b.holdUntil)
	if twin := b.held(b.found.Call); twin != nil {
		settled = twin.settled
	} else {
		newer, err := b.checkSender(ctx, b.found)
		if err != nil || newer != b.found {
			b.found = newer
			return err
		}
		b.pause = min(max(2*b.pause, 5*time.Millisecond), 100*time.Millisecond)
		wait = min(wait, b.pause)
	}
	if wait <= 0 || b.hold.Err() != nil {
		b.refuse(cmp.Or(b.mismatch(b.found), inProgressProblem(b.found)))
		return nil
	}

	b.verdict.Waited = true
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-settled:
	case <-timer.C:
	case <-b.hold.Done():
		b.refuse(cmp.Or(b.mismatch(b.found), inProgressProblem(b.found)))
		return nil
	}
	var err error
	b.found, err = b.load(ctx, b.key)
	return err
}

// setAside moves an unknown action that no longer blocks its retries to a key of
// its own, where it stays listed until it is resolved.
func (b *search) setAside(ctx context.Context) error {
	r := b.found
	if !r.Harmless {
		if _, err := store.Swap(ctx, b.store, b.put(asideKey(r.ID), nil, *r)); err != nil {
			return err
		}
	}
	result, err := store.Swap(ctx, b.store, remove(b.key, r))
	if err == nil {
		b.found, err = b.decode(b.key, result.Current)
	}
	return err
}

func asideKey(actionID string) string { return actionPrefix + actionID }
