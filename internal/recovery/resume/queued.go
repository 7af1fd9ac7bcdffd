package resume

import (
	"context"

	"github.com/toolgw/toolgw/internal/store"
)

// tryQueued is try for a write that overwrites an object, and that a delivery is still to send. Its action cannot be
// left to answer: in "close, open, close" asked for again, it would take each call for a new action.
//
// Such entries are therefore taken by position, like kept answers. SDKs retry the answer "queued" by themselves, so
// the entry that the launch has asked for last is given again.
func (s *search) tryQueued(ctx context.Context, e *Entry, delivery string) error {
	key := s.scope.key("queued", "")
	if s.HasAsked(e) {
		last, err := store.GetOne(ctx, s.store, key)
		if err != nil || s.head.Live || string(last.Value) != e.ID {
			return err
		}
	}
	if _, err := store.Swap(ctx, s.store, put(key, []byte(e.ID), store.Place{Index: s.scope.launchIndex(s.head.Number)})); err != nil {
		return err
	}
	if err := s.markAsked(ctx, e); err != nil {
		return err
	}
	s.found.Entry, s.found.Delivery = e, delivery
	return nil
}
