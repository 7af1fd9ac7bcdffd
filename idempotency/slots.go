package idempotency

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// slot is one of a call's keys, with what the store was last seen to hold there.
type slot struct {
	alias
	// home is set for the key where the call's own record would go.
	home bool
	// held is the record under the key, which may be an alias. It is nil if there is none.
	held *record
	// action is the record of another call that held is or leads to. It is nil if there is none.
	action *record
	state  slotState
}

type slotState int

const (
	// unjudged means that the slot's action, if there is one, may still stop the call.
	unjudged slotState = iota
	// separate means that the slot's action is another one.
	separate
	// passed means that the slot's action is only likely linked, and no longer waits for a retry.
	passed
	// superseded means that the slot's action is over, and the call starts a new one in its place.
	superseded
	// taken means that this call has written its own record or alias there.
	taken
)

// slots are all of a call's keys. The first is its home.
type slots []slot

func (l *lookup) slots() slots {
	all := append(make(slots, 0, 1+len(l.aliases)), slot{alias: alias{key: l.key}, home: true})
	for _, a := range l.aliases {
		all = append(all, slot{alias: a})
	}
	return all
}

// linkTo returns how the call is linked to the slot's action. ok is false if it is another action.
func (s *slot) linkTo(l *lookup) (_ link, ok bool) {
	r, isLikely := s.action, s.link == likely || s.held.Likely
	for name, digest := range l.split {
		newMadeUpKey := isLikely && name == l.tool.KeyHeader
		if theirs, known := r.Split[name]; known && theirs != digest && !newMadeUpKey {
			return 0, false
		}
	}
	switch {
	case s.former && r.fromFormat1():
		return same, l.mismatch(r) == nil
	case isLikely:
		return likely, l.mismatch(r) == nil
	default:
		// At home, other content is the misuse of a key or an identity, and is refused.
		return same, s.home || l.sameContent(r)
	}
}

// free reports whether the slot holds no action that is still needed.
func (s *slot) free() bool { return s.action == nil || s.state == superseded }

// wanted reports whether a claim should take the slot. Several actions can share an alias, such as
// those of two users with the same key. It then goes to the latest, unless an earlier one is still
// waiting for its retry.
func (s *slot) wanted() bool {
	if s.link == formerOnly {
		return false
	}
	r := s.action
	if s.home || s.free() || r.State == call.NotRun {
		return true
	}
	return s.held.isAlias() && (s.state == passed || !r.open() && !r.Unseen)
}

// next returns the first slot whose action has not been judged, or nil.
func (ss slots) next() *slot {
	for i := range ss {
		if ss[i].action != nil && ss[i].state == unjudged {
			return &ss[i]
		}
	}
	return nil
}

func (ss slots) supersede(r *record) {
	for i := range ss {
		if ss[i].action == r {
			ss[i].state = superseded
		}
	}
}

// load reads all the slots.
func (ss slots) load(ctx context.Context, rs *records) error {
	keys := make([]string, len(ss))
	for i := range ss {
		keys[i] = ss[i].key
	}
	stored, err := rs.store.Get(ctx, keys...)
	if err != nil {
		return err
	}
	for i := range ss {
		if err := ss[i].see(rs, stored[i]); err != nil {
			return err
		}
	}
	return ss.follow(ctx, rs)
}

// see notes what the store holds in the slot. An alias is followed later.
func (s *slot) see(rs *records, stored store.Record) error {
	held, err := rs.decode(s.key, stored)
	s.held, s.action, s.state = held, held, unjudged
	if held == nil || s.link == formerOnly && (held.isAlias() || !held.fromFormat1()) {
		s.action = nil
	}
	return err
}

// follow replaces each alias that was just seen with the action that it leads to. That costs no round
// trip if the action lies under one of the call's keys, and has written the alias itself.
func (ss slots) follow(ctx context.Context, rs *records) error {
	for i := range ss {
		a := ss[i].action
		if a == nil || !a.isAlias() {
			continue
		}
		r, err := ss.targetOf(ctx, rs, a)
		if err != nil {
			return err
		}
		if r != nil && (r.isAlias() || r.ID != a.ID) { // the action has gone, and another has its key
			r = nil
		}
		ss[i].action = r
	}
	return nil
}

// targetOf returns the record under an alias's target, as it was no earlier than the alias. On a Redis
// Cluster the slots are not read at one moment, and an older record could make the alias of a running
// action look free.
func (ss slots) targetOf(ctx context.Context, rs *records, alias *record) (*record, error) {
	seen := func(token store.Token) int {
		return slices.IndexFunc(ss, func(s slot) bool { return s.action != nil && s.action.key == alias.Target && s.action.token == token })
	}
	if i := seen(alias.token); i >= 0 {
		return ss[i].action, nil
	}
	r, err := rs.load(ctx, alias.Target)
	if r == nil {
		return nil, err
	}
	if i := seen(r.token); i >= 0 { // slots that lead to one action share its record
		return ss[i].action, nil
	}
	return r, nil
}
