package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A queued write leaves its marks only once it has run, which is too late for the third call of "close, open, close"
// while the tool is away. So it also notes that it is the last write to have been queued for what it overwrites.
// An equal call is no retry of an action that such a write comes after.
//
// That action may still be queued, and then keeps its key. The new action goes under another, which the note
// names for its retries.

// lastQueued is that note.
type lastQueued struct {
	ID string `json:"id"`
	// Key is where the action's record is, and Home is the key by which an equal call looks for it.
	Key  string `json:"key"`
	Home string `json:"home"`

	written time.Time
}

func lastQueuedKey(setKey string) string { return setKey + "/queued" }

// noteQueued returns the write of the note, if Queue has given the claim's action to a delivery.
func (e *ending) noteQueued(r *record) []store.Write {
	c := e.claim
	if !c.queuing || r.State != queued || r.Sets == "" {
		return nil
	}
	key, note := lastQueuedKey(r.Sets), lastQueued{ID: r.ID, Key: r.key, Home: c.lookup.home}
	ttl := time.UnixMicro(r.QueuedUntil + r.KeepFor + r.Window).Sub(c.records.now())
	return []store.Write{{Key: key, Blind: true, Token: store.NewToken(), Value: keyring.SealValue(c.marks.keys, key, note), TTL: max(ttl, time.Second)}}
}

// overwrites is the part of a search that heeds the note.
type overwrites struct{ *search }

// last returns the note for what the call overwrites, or nil. A call that needs approval heeds none, because its
// request knows its action by one key.
func (s overwrites) last(ctx context.Context) (*lastQueued, error) {
	l := s.lookup
	if l.tool.QueueFor == 0 || l.call.Sets == "" || l.basis == byCall || l.basis == byIdentity || s.how.Remember || s.how.Follow != "" {
		return nil, nil
	}
	key := lastQueuedKey(s.marks.setKey(l.call.Upstream, l.call.Sets))
	stored, err := store.GetOne(ctx, s.marks.store, key)
	if err != nil || !stored.Exists() {
		return nil, err
	}
	note, err := keyring.UnsealValue[lastQueued](s.marks.keys, key, stored.Value)
	note.written = stored.Time
	return &note, err
}

// begin sends the search to the action that was queued last, if the call is equal to it.
func (s overwrites) begin(ctx context.Context) error {
	if s.lookup.basis == byKey {
		return nil
	}
	last, err := s.last(ctx)
	if err == nil && last != nil && last.Home == s.lookup.home {
		s.lookup.key = last.Key
		s.slots = s.lookup.slots()
	}
	return err
}

// pass moves the search past the action in a slot if a queued write comes after that, and reports whether it has.
// The note is read after the action, and was written before it, so it is never older than a queued action.
func (s overwrites) pass(ctx context.Context, slot *slot, link link) (bool, error) {
	l, r := s.lookup, slot.action
	if l.basis == byKey && link != likely || r.Delivery == "" && r.State != call.Done {
		return false, nil
	}
	last, err := s.last(ctx)
	if err != nil || last == nil || last.ID == r.ID || r.Delivery == "" && last.written.Before(r.written) {
		return false, err
	}
	key := last.Key
	switch {
	case !slot.home:
		slot.state = passed
		return true, nil
	case last.Home != l.home && !r.open():
		s.slots.supersede(r)
		return true, nil
	case last.Home != l.home: // equal calls that come at once work out the same key
		key = actionPrefix + s.marks.keys.Name("after", l.home, last.ID)
	}
	if key == l.key {
		return false, nil
	}
	err = s.withdraw(ctx)
	l.key = key
	s.slots, s.continued = l.slots(), nil
	if err == nil && s.how.Look {
		err = s.reload(ctx)
	}
	return true, err
}
