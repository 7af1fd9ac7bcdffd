package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// This file has the writes of a search: claiming an action, and giving up the keys of a claim that
// turned out to be a retry.

// claim tries to take all of the call's keys for a new action, in one batch. If another call has
// written one of them first, the slots show what it wrote, and the claim stays tentative.
func (s *search) claim(ctx context.Context) error {
	if s.how.Look {
		s.verdict.Key = s.lookup.key
		if s.continued != nil {
			s.verdict.Action = s.continued.ID
		}
		return nil
	}
	if err := s.noteDisplaced(ctx); err != nil {
		return err
	}
	c := s.prepareClaim(s.newRecord())
	writes, written := s.claimWrites(&c.record)
	results, err := s.commitClaim(ctx, c, writes)
	if err != nil {
		return err
	}

	complete := true
	for i, slot := range written {
		switch result := results[i]; {
		case result.Applied:
			slot.held, slot.action, slot.state = &record{token: c.record.token}, nil, taken
		case slot.link == formerOnly && slot.held != nil && slot.held.token == result.Current.Token:
			// It has been judged already.
		default:
			if err := slot.see(s.records, result.Current); err != nil {
				return err
			}
			complete = complete && slot.link == formerOnly && slot.action == nil
		}
	}
	if home := &s.slots[0]; home.state == taken {
		home.held.State = call.Pending
	}
	if !complete {
		return s.slots.follow(ctx, s.records)
	}
	s.grant(c)
	return nil
}

// claimWrites returns the writes of a new record and of its aliases, with the slot of each. It adds
// the aliases to r.
func (s *search) claimWrites(r *record) (writes []store.Write, written []*slot) {
	for i := range s.slots {
		switch slot := &s.slots[i]; {
		case slot.home, slot.link == formerOnly:
		case !slot.wanted():
			continue
		default:
			r.addAlias(slot.alias)
		}
		written = append(written, &s.slots[i])
	}
	own := s.records.putAlone(s.lookup.key, s.slots[0].held, *r)
	writes = append(make([]store.Write, 0, len(written)+1), own)
	for _, slot := range written[1:] {
		w := store.Peek(slot.key)
		if slot.link != formerOnly {
			// On a Redis Cluster the record has to come first, or another call could find that the
			// alias leads nowhere, and take it.
			w = s.records.putAlias(removeAlone(slot.key, slot.held), own, r, slot.link == likely)
			w.Last = true
		}
		writes = append(writes, w)
	}
	return writes, written
}

// resend tries to claim an unknown action in order to send it again. The action stays under its key,
// and keeps what retries know it by, and what the upstream knows it by.
func (s *search) resend(ctx context.Context, old *record) error {
	if s.how.Look {
		s.verdict.Action, s.verdict.Key = old.ID, old.key
		return nil
	}
	fresh, next := s.newRecord(), *old
	next.State, next.Doubt, next.Answered, next.Harmless = call.Pending, true, false, fresh.Harmless && old.Harmless
	next.Sender, next.Call, next.SentBy, next.SendBy = fresh.Sender, fresh.Call, "", fresh.SendBy
	// The answer will be this call's, so only its caller may be given it.
	next.Caller, next.Session = fresh.Caller, fresh.Session
	if !old.fromFormat1() {
		next.Request = fresh.Request
	}
	next.Intent, next.Attached, next.Reserved, next.Observed = fresh.Intent, fresh.Attached, fresh.Reserved, fresh.Observed
	next.Sets, next.MarkTTL, next.Delivered = fresh.Sets, fresh.MarkTTL, 0
	if s.how.Reserve { // until it is sent, the action holds what the earlier call took
		next.Attached = old.Attached
	}

	c := s.prepareClaim(next)
	c.earlier, c.sentBefore = old.Attached, old.sentBy()
	results, err := s.commitClaim(ctx, c, s.records.put(old.key, old, next))
	if err != nil {
		return err
	}
	if !results[0].Applied {
		s.dropClaim()
		return s.reload(ctx)
	}
	s.grant(c)
	return nil
}

// newRecord returns the pending record of a new action.
func (s *search) newRecord() record {
	l, now := s.lookup, s.records.now()
	r := record{
		ID: l.call.ID, State: call.Pending, Basis: l.basis, Began: now.UnixMicro(), Window: l.window.Microseconds(),
		Content: l.content.configured, Others: l.content.others(), Caller: l.caller.exact, Headers: l.headers,
		Split: l.split, Request: l.request, Session: l.session,
		Sender: s.leases.self, Call: l.call.ID, SendBy: now.Add(l.tool.Timeout).UnixMicro(), Intent: s.how.Intent, Attached: s.how.Attached,
		Reserved: s.how.Reserve, Observed: l.tool.Upstream.Observe,
		Harmless: (l.basis == byCall || l.basis == byRetry) && l.call.Effect == call.Idempotent,
		KeyedAt:  s.names.keyedAt(l), KeySeed: s.names.keySeed(l),
		MarkTTL: l.tool.Upstream.LongestWindow.Microseconds(),
	}
	if l.call.Sets != "" {
		r.Sets = s.marks.setKey(l.call.Upstream, l.call.Sets)
	}
	if d := s.how.Delivery; d != nil {
		r.giveTo(*d)
	}
	if old := s.continued; old != nil {
		r.ID, r.KeySeed, r.WasUnknown = old.ID, old.KeySeed, old.WasUnknown
	}
	return r
}

// prepareClaim returns the search's tentative claim, with a record that has not been stored yet.
func (s *search) prepareClaim(r record) *Claim {
	if s.tentative == nil {
		s.tentative = &Claim{
			names: s.names, records: s.records, marks: s.marks, claims: s.claims, lease: s.leases.duration,
			lookup: s.lookup, refusals: refusals{key: s.lookup.loopKey}, removed: make(chan struct{}), record: r,
		}
		// The claim is added before it is written. Otherwise a sweep could find a pending record
		// that nobody holds, and turn it unknown.
		s.claims.add(s.tentative)
	}
	s.tentative.record, s.tentative.confirmed = r, time.Now()
	return s.tentative
}

// commitClaim commits writes, of which the first is the claim's record.
func (s *search) commitClaim(ctx context.Context, c *Claim, writes []store.Write) ([]store.Result, error) {
	c.record.key, c.record.token = writes[0].Key, writes[0].Token
	results, err := s.records.commit(ctx, append(writes, c.refusals.readInBatch()...))
	if err == nil && len(results) > len(writes) {
		c.refusals.decode(results[len(writes)].Current)
	}
	return results, err
}

func (s *search) grant(c *Claim) {
	s.verdict.Claim, s.verdict.Action, s.verdict.Key, s.verdict.SentBy = c, c.record.ID, c.record.key, c.sentBefore
	s.tentative = nil
}

func (s *search) dropClaim() {
	if s.tentative != nil {
		s.claims.remove(s.tentative)
		s.tentative = nil
	}
}

// withdraw gives up the keys that a tentative claim has taken.
func (s *search) withdraw(ctx context.Context) error { return s.joinAction(ctx, nil) }

// joinAction is withdraw for a call that is a retry of r. The call's own keys become aliases of r,
// so that its own retries find r too, whatever has changed by then.
func (s *search) joinAction(ctx context.Context, r *record) error {
	var writes []store.Write
	for i := range s.slots {
		slot := &s.slots[i]
		switch w := removeAlone(slot.key, slot.held); {
		case r != nil && slot.link == same && slot.free():
			// r's own writes do not renew this alias, so it is made to outlast r.
			alias := record{ID: r.ID, Target: r.key, Request: s.lookup.request}
			w.Token, w.TTL, w.Value = store.NewToken(), r.aliasTTL(s.records.now()), s.records.keys.Seal(slot.key, alias.encode())
			writes = append(writes, w)
			slot.action, slot.state = r, unjudged
		case slot.state == taken:
			writes = append(writes, w)
			slot.held, slot.state = nil, unjudged
		}
	}
	if writes != nil {
		if _, err := s.records.commit(ctx, writes); err != nil {
			return err
		}
	}
	s.dropClaim()
	return nil
}
