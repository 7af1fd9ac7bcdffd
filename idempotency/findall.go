package idempotency

import (
	"context"
	"slices"
)

// Ref is the key and the id that a Verdict gave for an action.
type Ref struct{ Key, ID string }

// FindAll is Find for several actions, and gives the zero Action for one that is not remembered. It
// reads them in one round trip, answers included, so the caller must keep their number small.
func (a *Actions) FindAll(ctx context.Context, refs []Ref) ([]Action, error) {
	var keys []string
	for _, ref := range refs {
		keys = append(keys, ref.Key, ownKey(ref.ID))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	stored, err := a.records.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	load := func(_ context.Context, key string) (*record, error) {
		i, _ := slices.BinarySearch(keys, key)
		return a.records.decode(key, stored[i])
	}
	actions := make([]Action, len(refs))
	for i, ref := range refs {
		r, err := a.findWith(ctx, load, ref.Key, ref.ID)
		if err != nil {
			return nil, err
		}
		if r != nil {
			actions[i] = r.view()
		}
	}
	return actions, nil
}
