package idempotency

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// abandonedWatch is how long a claim whose reply was lost may take to appear in
// a store that answers. One that comes later turns unknown.
const abandonedWatch = 3 * time.Second

// Finish stores the result of the action through commit. unseen says that the
// agent has left. After an error the result is not yet durable; it is kept, and
// stored as soon as that can be done.
func (c *Claim) Finish(ctx context.Context, result call.Result, unseen bool, commit Commit) error {
	c.finished, c.commit, c.result, c.unseen = true, commit, result, unseen
	if _, err := c.settle(ctx); err != nil {
		c.postpone()
		return err
	}
	c.forget()
	return nil
}

// abandon ends a claim that may or may not have been stored, and was not used.
func (c *Claim) abandon() {
	c.result = call.Result{Outcome: call.NotRun}
	c.postpone()
}

func (c *Claim) postpone() {
	c.actions.mu.Lock()
	defer c.actions.mu.Unlock()
	c.actions.late = append(c.actions.late, c)
}

// writes returns the write that replaces old with the result, and then its marks.
func (c *Claim) writes(old *record) []store.Write {
	a, s, next := c.actions, c.subject, c.ended()
	writes := []store.Write{remove(c.record.key, old)}
	if c.worthKeeping(next) {
		writes[0] = a.put(c.record.key, old, next)
	}
	writes[0].Last = true // while the action is pending, what goes with its end is still seen to
	return slices.Concat(writes, a.marksOf(s, &next), c.countRefusal())
}

// ended returns the record that the claim's result leads to. A refusal that is
// not to be replayed frees the action, as if it had not run.
func (c *Claim) ended() record {
	next, result := c.record, c.result
	next.SendBy, next.Reserved = 0, false
	if !result.Delivered.IsZero() {
		next.Delivered = c.actions.store.Now().Add(-time.Since(result.Delivered)).UnixMicro()
	}
	switch {
	case result.Outcome == call.Done:
		next.State = call.Done
	case result.Outcome == call.Unknown || next.Doubt:
		next.State, next.Answered = call.Unknown, !c.unseen && result.Response != nil && result.Err == nil
		return next
	case result.Outcome == call.Failed && result.Final && next.Basis == byKey && !result.Response.Partial:
		next.State = call.Failed
	default:
		next.State = call.NotRun
		return next
	}

	if response := result.Response; response != nil && !response.Partial {
		next.Status, next.Header, next.body = response.Status, replayHeader(response.Header), response.Body
	}
	s := c.subject
	// Within a run, the journal shows a write's result for as long as it is kept.
	if next.Unseen = c.unseen; next.Basis == byRetry && !c.unseen && (s.call.Run == "" || s.call.Effect != call.Write) {
		next.Window = min(next.Window, lingerTime.Microseconds())
	}
	if next.Sets != "" && (next.Basis == byContent || next.Basis == byRetry) {
		next.EndedBy = []string{next.Sets}
	}
	if result.Made != "" && s.mayBeTakenBack() {
		next.EndedBy = append(next.EndedBy, c.actions.topicMark(s, result.Made))
	}
	return next
}

func (c *Claim) worthKeeping(r record) bool {
	switch r.State {
	case call.Unknown:
		return !r.Harmless || r.Basis == byRetry && !r.Answered
	case call.NotRun:
		// The next attempt must carry the same key to the upstream, unless it is a new action.
		return c.subject.tool.KeyHeader != "" && (c.Lasting() || r.Basis == byRetry && c.result.Outcome == call.NotRun)
	default:
		return r.Basis != byCall
	}
}

func replayHeader(h http.Header) http.Header {
	if h["Set-Cookie"] == nil {
		return h
	}
	h = h.Clone()
	h.Del("Set-Cookie")
	return h
}

// settle stores the result, and reports whether there is nothing more to do.
func (c *Claim) settle(ctx context.Context) (bool, error) {
	if c.commit == nil {
		return c.reconcile(ctx)
	}
	results, err := c.commit(ctx, c.writes(&c.record)...)
	if errors.Is(err, ErrDropped) {
		return false, err
	}
	c.commit = nil
	if err != nil {
		c.queued = c.record.token
		return false, err
	}
	if results[0].Applied {
		return true, nil
	}
	return c.reconcile(ctx)
}

// reconcile stores a result that comes late, unless a newer decision stands.
func (c *Claim) reconcile(ctx context.Context) (bool, error) {
	for {
		r, err := c.actions.load(ctx, c.record.key)
		if err != nil {
			return false, err
		}
		ours := r != nil && r.open() && r.Call == c.record.Call
		done := c.result.Outcome == call.Done && c.record.Basis != byCall
		switch {
		case ours && r.token == c.queued:
			return false, nil // the audit record is still on its way, and has to come first
		case ours:
		case done && r != nil && r.ID == c.record.ID && (r.State == call.Unknown || r.State == call.NotRun):
			// The tool's word outweighs an operator's, while no retry has acted on that.
		case r == nil && c.record.Basis != byCall && (done || c.result.Outcome == call.Unknown):
			// The store lost the claim. Better to remember late than not at all.
		default:
			return c.used || c.queued != store.Absent || c.watchedLongEnough(), nil
		}
		results, err := c.actions.store.Commit(ctx, store.Batch{Writes: c.writes(r)})
		if err != nil || results[0].Applied {
			return err == nil, err
		}
	}
}

func (c *Claim) watchedLongEnough() bool {
	if c.watchTo.IsZero() {
		c.watchTo = time.Now().Add(abandonedWatch)
	}
	return time.Now().After(c.watchTo)
}

func (a *Actions) settleLate(ctx context.Context) {
	a.mu.Lock()
	late := a.late
	a.late = nil
	a.mu.Unlock()

	var err error
	for _, c := range late {
		settled := false
		if err == nil { // one failure speaks for the whole round
			settled, err = c.settle(ctx)
		}
		if settled {
			c.forget()
		} else {
			c.postpone()
		}
	}
}
