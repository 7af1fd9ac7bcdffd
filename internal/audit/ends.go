package audit

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// headsAtOnce is how many heads are read in one round trip.
const headsAtOnce = 512

// heads returns the head of each listed chain, or nil for one that is missing or cannot be decrypted. It never
// needs the history.
func (cs chains) heads(ctx context.Context) (map[string]*head, error) {
	r, err := cs.loadRegistry(ctx)
	if err != nil {
		return nil, err
	}
	heads := make(map[string]*head, len(r.Chains))
	for ids := range slices.Chunk(r.ids(), headsAtOnce) {
		keys := make([]string, len(ids))
		for i, chain := range ids {
			keys[i] = headKey(chain)
		}
		stored, err := cs.store.Get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, chain := range ids {
			heads[chain] = nil
			if h, err := keyring.UnsealValue[head](cs.keys, keys[i], stored[i].Value); err == nil {
				heads[chain] = &h
			}
		}
	}
	return heads, nil
}

// ends returns, for each chain, the position of its last batch whose Append has succeeded. Where a head is missing,
// or the store has lost data and the head may be behind its log, it gives endOfTime.
func (cs chains) ends(ctx context.Context) (map[string]store.Position, error) {
	heads, err := cs.heads(ctx)
	ends, trusted := make(map[string]store.Position, len(heads)), cs.store.Loss().Found.IsZero()
	for chain, h := range heads {
		ends[chain] = endOfTime
		if h != nil && trusted {
			ends[chain] = h.Position
		}
	}
	return ends, err
}
