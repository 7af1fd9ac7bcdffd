package resume

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Earlier is a write of an earlier launch that has had its effect, or may have.
type Earlier struct {
	*Entry
	// Now is done, pending or unknown.
	Now call.Outcome
	// Delivery is as in Standing.
	Delivery string
}

// Guard finds the writes of earlier launches that a new write of a launch must not repeat.
type Guard struct{ *Launch }

// Unasked returns up to limit guarded writes of earlier launches that this one has not asked for again.
func (g Guard) Unasked(ctx context.Context, judge Judge, limit int) ([]Earlier, error) {
	return g.earlier(ctx, g.scope.guardIndex(), store.Page{Limit: limit}, judge, func(e *Entry) bool { return e.Seen < g.head.Number })
}

// Named returns the last few writes of earlier launches that have a Request.Name.
func (g Guard) Named(ctx context.Context, judge Judge, name string) ([]Earlier, error) {
	page := store.Page{Limit: pageSize, Reverse: true}
	return g.earlier(ctx, g.scope.key("name", name), page, judge, func(e *Entry) bool { return e.Launch < g.head.Number })
}

// NoteRequested returns the writes for a lasting write that has the request e.Approval, and was not sent. If
// the gateway is going to send it, the guard counts it from now on, since that may be when its agent is gone.
func (g Guard) NoteRequested(e *Entry) []store.Write {
	g.place(e)
	e.ID, e.Action, e.ActionKey, e.Outcome, e.Ended = e.Approval, "", "", call.Pending, g.store.Now().UnixMicro()
	return append(g.Pass(), g.putEntry(e), put(g.scope.key("requested", e.Content), nil, store.Place{Index: g.scope.launchIndex(g.head.Number)}))
}

// WasRequested reports whether an equal call of any launch has had a request for approval.
func (g Guard) WasRequested(ctx context.Context, r Request) (bool, error) {
	stored, err := store.GetOne(ctx, g.store, g.scope.key("requested", r.Content))
	return stored.Exists(), err
}

// HasAsked reports whether the launch has asked for an entry's write.
func (l *Launch) HasAsked(e *Entry) bool { return e.Seen >= l.head.Number }

// earlier returns the wanted entries of a page. It deletes those that have not run or have been undone, and
// then reads the page again.
func (g Guard) earlier(ctx context.Context, index string, page store.Page, judge Judge, wanted func(*Entry) bool) ([]Earlier, error) {
	for {
		entries, err := g.entries(ctx, index, page)
		if err != nil {
			return nil, err
		}
		var writes []Earlier
		again := false
		for _, e := range entries {
			if !wanted(e) {
				continue
			}
			now, err := g.standing(ctx, e, judge)
			if err == nil && now.Outcome == call.NotRun {
				again = true
				_, err = g.drop(ctx, e)
			}
			if errors.Is(err, errChanged) {
				again = true
			} else if err != nil {
				return nil, err
			}
			writes = append(writes, Earlier{Entry: e, Now: now.Outcome, Delivery: now.Delivery})
		}
		if !again {
			return writes, nil
		}
	}
}
