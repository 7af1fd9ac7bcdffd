package idempotency

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// A claim that has got its record but not all its aliases is partial. It is never sent, and its
// gateway withdraws it at once. If that gateway dies first, the record must not turn unknown: it would
// hide the real action from retries, and ask an operator about a call that was only a duplicate.
//
// The missing alias is the proof, so a claim that stands must never lose one unnoticed. A pending
// action's alias outlasts longWindow, and only a call that needs the key for its own record takes it.
// That call leaves a note first.

func displacedKey(actionID string) string { return "displaced/" + actionID }

// noteDisplaced leaves that note, if the call's record is about to replace a running action's alias.
func (s *search) noteDisplaced(ctx context.Context) error {
	r := s.slots[0].action
	if r == nil || r.State != call.Pending {
		return nil
	}
	_, err := store.Swap(ctx, s.records.store, store.Write{
		Key: displacedKey(r.ID), Blind: true, Token: store.NewToken(), Value: []byte{recordFormat}, TTL: longWindow + store.StepMargin,
	})
	return err
}

// isPartial reports whether a pending record is certainly that of a partial claim.
func (rs *records) isPartial(ctx context.Context, r *record) (bool, error) {
	keys := slices.Concat(r.Aliases, r.LikelyAliases)
	mayHaveGone := r.age(rs.now()) >= longWindow || !rs.store.Loss().Found.IsZero()
	if len(keys) == 0 || r.Doubt || r.Accepted || r.Delivery != "" || mayHaveGone {
		return false, nil
	}
	stored, err := rs.store.Get(ctx, keys...)
	if err != nil {
		return false, err
	}
	for i, key := range keys {
		alias, err := rs.decode(key, stored[i])
		if err != nil {
			return false, nil //nolint:nilerr // a record that cannot be read proves nothing
		}
		if alias == nil || alias.ID != r.ID || alias.Target != r.key {
			// The note is written before the alias is replaced, so it is read after.
			note, err := store.GetOne(ctx, rs.store, displacedKey(r.ID))
			return err == nil && !note.Exists(), err
		}
	}
	return false, nil
}
