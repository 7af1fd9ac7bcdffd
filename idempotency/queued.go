package idempotency

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// An action is queued if it has not run, and the gateway has promised to send it. Equal calls find it and
// are refused, and only its delivery can claim it. Whenever that claim ends with no effect, the action is
// queued again. A delivery that has an action never starts another, so however late or often it is tried, it
// cannot send a second time.

// queued is the state of such an action. Callers see it as pending.
const queued call.Outcome = "queued"

// ErrRunning means that an action cannot be withdrawn now, because a call holds its claim.
var ErrRunning = errors.New("a call of the action is running")

// Delivery is what an action knows of the stored call that is to send it.
type Delivery struct {
	ID string
	// Key is that of the delivery's action. It is empty if the delivery has none yet.
	Key string
	// Until is the time on the store's clock after which it is no longer sent.
	Until time.Time
	// Keep is how long its result waits for the agent. The action's window begins once the agent has it.
	Keep time.Duration
}

// Queue makes Finish store the action as queued for a delivery, if its outcome is not_run.
func (c *Claim) Queue(d Delivery) {
	c.record.giveTo(d)
	c.queuing = true
}

// Queued reports whether Finish has stored the action as queued by now.
func (c *Claim) Queued() bool {
	select {
	case <-c.removed:
		return c.storedAs == queued
	default:
		return false
	}
}

func (r *record) giveTo(d Delivery) {
	r.Delivery, r.QueuedUntil, r.KeepFor = d.ID, d.Until.UnixMicro(), d.Keep.Microseconds()
	r.Harmless = false // no agent is there to send it again, so an operator has to see it if it turns unknown
}

// outcome returns r's state as callers see it.
func (r *record) outcome() call.Outcome {
	if r.State == queued {
		return call.Pending
	}
	return r.State
}

// freed returns the state of an action whose claim has ended with no effect.
func (r *record) freed() call.Outcome {
	if r.QueuedUntil != 0 {
		return queued
	}
	return call.NotRun
}

// awaitsAgent reports whether r is the result of a delivery that its agent has not come back for.
func (r *record) awaitsAgent() bool { return r.Delivery != "" && r.Unseen }

func (r *record) isQueuedFor(d *Delivery, now time.Time) bool {
	return r != nil && d != nil && r.State == queued && r.Delivery == d.ID && now.UnixMicro() < r.QueuedUntil
}

// runDelivery is run for a delivery that has an action.
func (s *search) runDelivery(ctx context.Context) error {
	r, err := s.records.load(ctx, s.how.Delivery.Key)
	if err == nil && r.isQueuedFor(s.how.Delivery, s.records.now()) {
		err = s.takeQueued(ctx, r)
	}
	if err == nil && s.verdict.Key == "" {
		s.found = &record{}
		s.refuse(call.Refuse(call.InProgress, "This call was not sent, because its action is not queued at present."))
	}
	return err
}

// onQueued handles an action that waits for its delivery.
func (s *search) onQueued(ctx context.Context, r *record) error {
	l, now := s.lookup, s.records.now()
	switch problem := l.mismatch(r); {
	case r.isQueuedFor(s.how.Delivery, now): // its gateway died before it could note the action in the delivery
		if err := s.withdraw(ctx); err != nil {
			return err
		}
		if err := s.takeQueued(ctx, r); err != nil || s.verdict.Key != "" {
			return err
		}
		return s.reload(ctx)
	case now.UnixMicro() >= r.QueuedUntil:
		s.slots.supersede(r)
		return nil
	case l.isSeparateFrom(r):
		return s.claimOwnKey(ctx)
	case problem != nil:
		s.refuse(problem)
		return nil
	default:
		s.refuse(queuedProblem(r))
		return s.joinAction(ctx, r)
	}
}

// takeQueued tries to claim a queued action, which keeps all that its retries know it by. The claim is a
// reservation, so the action is queued again if this gateway dies before it is about to send.
func (s *search) takeQueued(ctx context.Context, old *record) error {
	if s.how.Look {
		s.verdict.Action, s.verdict.Key = old.ID, old.key
		return nil
	}
	fresh, next := s.newRecord(), *old
	next.State, next.Reserved, next.Diverted, next.Began = call.Pending, true, false, fresh.Began
	next.Sender, next.Call, next.SentBy, next.SendBy = fresh.Sender, fresh.Call, "", fresh.SendBy
	next.Intent, next.Attached, next.Sets, next.MarkTTL = fresh.Intent, fresh.Attached, fresh.Sets, fresh.MarkTTL
	next.KeyedAt, next.KeySeed = fresh.KeyedAt, cmp.Or(old.KeySeed, fresh.KeySeed)

	c := s.prepareClaim(next)
	results, err := s.commitClaim(ctx, c, s.records.put(old.key, old, next))
	switch {
	case err != nil:
	case results[0].Applied:
		s.grant(c)
	default:
		s.dropClaim()
	}
	return err
}

// Withdraw ends a delivery's hold on its action. A queued action is deleted, so that an equal
// call is a new action. An unknown one stays, but is not queued again if it is resolved as not run. Withdraw
// does nothing if the action has ended or is not the delivery's, so it is safe to repeat.
func (a *Actions) Withdraw(ctx context.Context, action Ref, delivery string) error {
	r, err := a.find(ctx, action.Key, action.ID)
	if err != nil || r == nil || r.Delivery != delivery || r.QueuedUntil == 0 || !r.open() {
		return err
	}
	if r.State == call.Pending {
		return ErrRunning
	}
	writes := remove(r.key, r)
	if r.State == call.Unknown {
		next := *r
		next.QueuedUntil = 0
		writes = a.records.put(r.key, r, next)
	}
	result, err := a.records.swap(ctx, writes)
	if err == nil && !result.Applied {
		return ErrRunning
	}
	return err
}

// QueuedProblem returns the answer to a call whose action a delivery is going to send. why says why it waits.
func QueuedProblem(delivery, why string) *call.Problem {
	p := call.Refusef(call.Queued, "This action has not run yet, because %s. It is queued as %s, and the gateway will send it, once. "+
		"Do not reword it or try another way. To get its result, send exactly the same call later.", why, delivery)
	p.Outcome, p.DeliveryID = call.Pending, delivery
	return p
}

func queuedProblem(r *record) *call.Problem {
	p := QueuedProblem(r.Delivery, "it is still waiting to be sent")
	p.DuplicateOf = r.Delivery
	return p
}
