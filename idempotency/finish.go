package idempotency

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// abandonedWatch is how long the gateway looks out for an abandoned claim whose key holds another
// record, and so cannot be fenced. If its write arrives even later, the action ends as a dead gateway's.
const abandonedWatch = 3 * time.Second

// Finish stores the result of the action, through commit. unseen says that the agent hung up
// before it had the answer. After an error the result is not durable yet. It is kept in memory
// and stored as soon as that can be done. commit is nil for a call that leaves no audit record.
func (c *Claim) Finish(ctx context.Context, result call.Result, unseen bool, commit Commit) error {
	c.finished = true
	e := &ending{claim: c, result: result, unseen: unseen, commit: commit}
	if _, err := e.store(ctx); err != nil {
		c.claims.postpone(e)
		return err
	}
	c.claims.remove(c)
	return nil
}

// Stored returns a channel that is closed once the result given to Finish has left memory.
func (c *Claim) Stored() <-chan struct{} { return c.removed }

// abandon ends a claim whose write returned an error. The store may have applied that write all
// the same, so the action is freed in the background.
func (c *Claim) abandon() {
	c.claims.postpone(&ending{claim: c, result: call.Result{Outcome: call.NotRun}, abandoned: true})
}

// ending is the result of a claim, on its way into the store.
type ending struct {
	claim  *Claim
	result call.Result
	// unseen is set if the agent hung up before it had the answer.
	unseen bool
	// commit is nil once the audit log has taken the result, and for an abandoned claim.
	commit Commit
	// queued is set if commit failed and the audit log is trying again by itself. It is the token
	// that the pending record keeps until the log succeeds.
	queued store.Token
	// abandoned is set if the claim's own write returned an error.
	abandoned bool
	// watchUntil is when the gateway stops looking out for an abandoned claim.
	watchUntil time.Time
}

// store tries to store the result, and reports whether there is nothing more to do.
func (e *ending) store(ctx context.Context) (bool, error) {
	if c := e.claim; c.giveBack != nil {
		if err := c.giveBack(ctx); err != nil {
			return false, err
		}
		c.giveBack = nil
	}
	if e.commit == nil {
		return e.reconcile(ctx)
	}
	results, err := e.commit(ctx, e.writes(&e.claim.record)...)
	e.commit = nil
	if err != nil {
		e.queued = e.claim.record.token
		return false, err
	}
	if results[0].Applied {
		e.claim.storedAs = e.state()
		return true, nil
	}
	return e.reconcile(ctx)
}

// reconcile stores the result when the record may no longer be the one that the claim wrote, as
// when another gateway took this one for dead. It leaves a newer decision alone.
func (e *ending) reconcile(ctx context.Context) (bool, error) {
	c := e.claim
	for {
		r, err := c.records.load(ctx, c.record.key)
		if err != nil {
			return false, err
		}
		if e.isOurs(r) && r.token == e.queued {
			return false, nil // the audit log will store the result, after the record that must come first
		}
		if !e.mayReplace(r) {
			if e.abandoned && r == nil {
				return e.fence(ctx)
			}
			return !e.abandoned || e.watchedLongEnough(), nil
		}
		results, err := c.records.commit(ctx, e.writes(r))
		if err != nil {
			return false, err
		}
		if results[0].Applied {
			c.storedAs = e.state()
			return true, nil
		}
	}
}

// isOurs reports whether r is still waiting for the result of this claim's call.
func (e *ending) isOurs(r *record) bool {
	return r != nil && r.open() && !r.Accepted && r.Call == e.claim.record.Call
}

// mayReplace reports whether the result may be stored in place of r, which is nil if the action
// has no record.
func (e *ending) mayReplace(r *record) bool {
	own, outcome := &e.claim.record, e.result.Outcome
	switch {
	case e.isOurs(r):
		return true
	case own.Basis == byCall:
		return false // no retry would find it
	case r == nil:
		// The store has lost the claim. Storing the result now still stops the later retries.
		return outcome == call.Done || outcome == call.Unknown || outcome == call.Pending
	default:
		// The tool's success overrules an operator who said "not run", unless a retry has
		// claimed the action since and is running or has ended it.
		return outcome == call.Done && r.ID == own.ID && (r.State == call.Unknown || r.State == call.NotRun || r.State == queued)
	}
}

func (e *ending) watchedLongEnough() bool {
	if e.watchUntil.IsZero() {
		e.watchUntil = time.Now().Add(abandonedWatch)
	}
	return time.Now().After(e.watchUntil)
}

// writes returns the write that replaces old with the result. After it come the writes of the
// action's aliases and marks, and of the count of refusals.
func (e *ending) writes(old *record) []store.Write {
	c, next := e.claim, e.record()
	own := remove(c.record.key, old)
	if e.worthKeeping(next) {
		own = c.records.putWithAliases(c.record.key, old, next, c.names.aliasesAfter(c.lookup, e.result.Response))
	}
	// On a Redis Cluster a batch can fail halfway. Going last, the action then stays pending,
	// and the rest of the batch is written when the result is stored again.
	own[0].Last = true
	counted := c.refusals.update(e.result, c.lookup.tool.Loop.Window, c.records.now())
	return slices.Concat(own, c.marks.leftBy(c.lookup, &next), e.noteQueued(&next), counted)
}

// state returns the state that the result puts the action in.
func (e *ending) state() call.Outcome {
	own, result := &e.claim.record, &e.result
	switch {
	case result.Outcome == call.Done, result.Outcome == call.Pending:
		return result.Outcome
	case result.Outcome == call.Unknown || own.Doubt:
		return call.Unknown
	case result.Outcome == call.Failed && (e.isFinal() || own.Delivery != ""):
		return call.Failed
	default:
		// Any other refusal is not replayed. The action is freed, so that a retry is sent.
		return own.freed()
	}
}

// isFinal reports whether the result is a refusal that every retry is to get.
func (e *ending) isFinal() bool {
	return e.result.Final && e.claim.record.Basis == byKey && !e.result.Response.Partial
}

// record returns the action's record with the result in it.
func (e *ending) record() record {
	next := e.claim.record
	next.State, next.SendBy, next.Reserved = e.state(), 0, false
	if !e.result.Delivered.IsZero() {
		next.Delivered = e.claim.records.now().Add(-time.Since(e.result.Delivered)).UnixMicro()
	}
	switch next.State {
	case call.Unknown:
		next.Answered = !e.unseen && e.result.Response != nil && e.result.Err == nil
		if !e.claim.used {
			next.SentBy = e.claim.sentBefore
		}
	case call.Done, call.Failed, call.Pending:
		next.Accepted, next.ShownOnce = next.State == call.Pending, next.State == call.Failed && !e.isFinal()
		e.keepAnswer(&next)
	}
	return next
}

// keepAnswer adds the answer for retries to r, and says how long it is to be replayed.
func (e *ending) keepAnswer(r *record) {
	l := e.claim.lookup
	if response := e.result.Response; response != nil && !response.Partial {
		r.Status, r.Header, r.body = response.Status, replayHeader(response.Header), response.Body
	}
	r.Unseen = e.unseen
	// With dedupe.by: retry, an answer that the agent has is soon of no use. A write in a run is
	// the exception, because the run's journal shows its result for as long as it is kept.
	inJournal := l.call.Run != "" && l.call.Effect == call.Write
	if r.Basis == byRetry && !e.unseen && !inJournal {
		r.Window = min(r.Window, deliveredWindow.Microseconds())
	}
	if r.Sets != "" && (r.Basis == byContent || r.Basis == byRetry) {
		r.EndedBy = []string{r.Sets}
	}
	if e.result.Made != "" && l.mayBeTakenBack() {
		r.EndedBy = append(r.EndedBy, e.claim.marks.topicKey(l, e.result.Made))
	}
}

// worthKeeping reports whether a retry or an operator will need r. If not, the action's record
// is deleted.
func (e *ending) worthKeeping(r record) bool {
	switch r.State {
	case call.Unknown:
		return !r.Harmless || r.Basis == byRetry && !r.Answered
	case call.NotRun:
		// It is kept only for its id, so that a retry gives the upstream the same key.
		if r.KeyedAt == "" || r.Basis != byKey && refusedForGood(e.result) {
			return false
		}
		return e.claim.Lasting() || r.Basis == byRetry && e.result.Outcome == call.NotRun
	default:
		return r.Basis != byCall || r.Accepted || r.Delivery != ""
	}
}

// replayHeader returns an answer's headers without its cookies, which are not stored.
func replayHeader(h http.Header) http.Header {
	if h["Set-Cookie"] == nil {
		return h
	}
	h = h.Clone()
	h.Del("Set-Cookie")
	return h
}
