package resume

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// These say in a call's record why a later launch got no kept answer.
const (
	LiveNew          = "no answer was kept for this content"
	LiveAfterWrite   = "this launch has sent a write"
	LiveAfterFailure = "the earlier launch stopped at this call's failure"
	LiveTooLarge     = "its answer was too large to keep"
	LiveByConfig     = "its tool has resume: live"
	LiveSignIn       = "it signs in"
)

// pageSize is how many entries are read together.
const pageSize = 16

// errChanged means that another call has written an entry since it was read.
var errChanged = errors.New("the entry has changed")

// Found is what the earlier launches have for a call.
type Found struct {
	// Entry is nil if the call is live. Otherwise the call has taken its position, and Answer is its
	// answer, or else it is Running and the call should look again soon. A call that only Looks is to be
	// sent if that answer has no Response.
	Entry   *Entry
	Answer  Answer
	Running bool
	// Doubt is an equal write that may have run, or is still to run. The call must not become another action.
	Doubt *Entry
	// Delivery is set, in place of Answer, if that delivery is still to send the Entry.
	Delivery string
	// Live says why the call is live.
	Live string
}

// search is the state of one Find.
type search struct {
	*Launch
	request Request
	judge   Judge
	// agent ends when the call's agent leaves.
	agent context.Context
	// peeks is set for Peek, which has no judge.
	peeks bool
	found Found
}

// Find gives a call of a later launch the first position with its content that the launch has not had yet. The
// end of agent stops only a wait for the archive, and never a write to the store. After an error, call GiveBack.
func (l *Launch) Find(agent context.Context, r Request, judge Judge) (Found, error) {
	ctx, why := context.WithoutCancel(agent), LiveNew
	if l.head.Live {
		why = LiveAfterWrite
	}
	if l.head.Live && !r.Kind.Lasting() {
		return Found{Live: why}, nil
	}
	quick := search{Launch: l, request: r, judge: judge, agent: agent, found: Found{Live: why}}
	if err := quick.tryAhead(ctx); err != nil || quick.found.Entry != nil {
		return quick.found, err
	}
	for {
		s := search{Launch: l, request: r, judge: judge, agent: agent, found: Found{Live: why}}
		if err := s.run(ctx); !errors.Is(err, errChanged) {
			return s.found, err
		}
	}
}

// hint lets a launch skip the entries of one content that it is done with, so that the cost of a call does
// not grow with the number of equal ones before it.
type hint struct {
	Launch int64        `json:"launch"`
	After  store.Cursor `json:"after"`
}

func (s *search) run(ctx context.Context) error {
	index, page := s.scope.key("content", s.request.Content), store.Page{Limit: pageSize}
	for {
		entries, err := s.entries(ctx, index, page)
		if err == nil {
			err = s.tryPage(ctx, entries)
		}
		// The launch's own calls come after those of all earlier ones.
		if err != nil || s.found.Entry != nil || len(entries) < pageSize || entries[pageSize-1].Launch == s.head.Number {
			return err
		}
		last := entries[pageSize-1]
		if page.After, err = s.skip(ctx, store.Cursor{Score: last.Began, Key: s.scope.entryKey(last.ID)}, page.After.Key == ""); err != nil {
			return err
		}
	}
}

// skip returns where to go on after a page that had nothing for the call and ends at a cursor.
func (s *search) skip(ctx context.Context, end store.Cursor, firstPage bool) (store.Cursor, error) {
	key := s.scope.key("hint", s.request.Content)
	switch {
	case s.found.Doubt != nil: // the next equal call must find that too
		return end, nil
	case !firstPage && s.peeks:
		return end, nil
	case !firstPage:
		value := keyring.SealValue(s.keys, key, hint{Launch: s.head.Number, After: end})
		_, err := store.Swap(ctx, s.store, put(key, value, store.Place{Index: s.scope.launchIndex(s.head.Number)}))
		return end, err
	}
	stored, err := store.GetOne(ctx, s.store, key)
	if err != nil || !stored.Exists() {
		return end, err
	}
	h, err := keyring.UnsealValue[hint](s.keys, key, stored.Value)
	if h.Launch != s.head.Number {
		return end, err
	}
	return h.After, err
}

// tryPage tries the entries in order, but first those with the call's own ids. Parallel model calls that differ
// only in an id then each get their own answer.
func (s *search) tryPage(ctx context.Context, entries []*Entry) error {
	var same, others []*Entry
	for i, e := range entries {
		switch {
		case s.retries(e):
			same = slices.Insert(same, 0, e)
		case !s.mayTake(e, entries[i+1:]):
		case e.IDs == s.request.IDs:
			same = append(same, e)
		default:
			others = append(others, e)
		}
	}
	for _, e := range append(same, others...) {
		if err := s.try(ctx, e); err != nil || s.found.Entry != nil {
			return err
		}
	}
	return nil
}

// retries reports whether the launch has had an entry's answer for the very key that the call has. The action
// has never seen that key, and would take the call for a new one.
func (s *search) retries(e *Entry) bool {
	return e.Kind.Lasting() && e.Seen == s.head.Number && e.AskedWith != "" && e.AskedWith == s.request.IDs
}

// mayTake reports whether an entry is still on the path. later are the entries that follow it.
func (s *search) mayTake(e *Entry, later []*Entry) bool {
	switch {
	case e.Launch == s.head.Number, e.Seen >= s.head.Number && !e.isOpen():
		return false
	case e.Kind.Lasting():
		return true
	}
	// A launch that made the call itself has passed this entry over, as it does with an answer that comes late.
	passedOver := slices.ContainsFunc(later, func(next *Entry) bool { return next.Launch > e.Seen })
	return !s.head.Live && e.Seen >= s.head.Floor && !passedOver
}

func (s *search) try(ctx context.Context, e *Entry) error {
	if e.Outcome == call.Failed {
		if wentOn, err := s.wentOnAfter(ctx, e); err != nil || !wentOn {
			s.found.Live = LiveAfterFailure
			return err
		}
	}
	if s.peeks {
		s.found.Entry = e
		return nil
	}
	now, err := s.standing(ctx, e, s.judge)
	switch {
	case err != nil:
		return err
	case now.Running:
		s.found.Entry, s.found.Running = e, true
		return nil
	case now.Outcome == call.NotRun && (e.isOpen() || e.Outcome == call.Done), now.Outcome == call.Unknown && !e.Kind.Lasting():
		if dropped, err := s.drop(ctx, e); err != nil || !dropped {
			return cmp.Or(err, errChanged)
		}
		return nil
	case now.Delivery != "":
		return s.tryQueued(ctx, e, now.Delivery)
	case now.Outcome == call.Pending, now.Outcome == call.Unknown:
		s.found.Doubt = e
		return s.markAsked(ctx, e)
	case e.isOpen() && now.Response == nil && e.Kind == Looks:
		return nil
	default:
		return s.take(ctx, e, now.Answer)
	}
}

// wentOnAfter reports whether a launch made another call after it had an entry's failure. If it did
// not, the failure may be what stopped it, and replaying that would stop every later launch too.
func (s *search) wentOnAfter(ctx context.Context, e *Entry) (bool, error) {
	if e.Seen > e.Launch {
		return true, nil
	}
	last, err := s.store.Range(ctx, s.scope.launchIndex(e.Launch), store.Page{Limit: 2, Reverse: true})
	isLater := func(m store.Member) bool { return m.Score >= e.Ended && m.Key != s.scope.entryKey(e.ID) }
	return !e.Unseen && slices.ContainsFunc(last, isLater), err
}
