package audit

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// headsAtOnce is how many heads are read in one round trip.
const headsAtOnce = 512

// ends returns, for each chain, the position of its last batch whose Append has succeeded. It reads only heads,
// so it never needs the history. Where a head is missing, or the store has lost data and the head may be behind
// its log, it gives endOfTime.
func (cs chains) ends(ctx context.Context) (map[string]store.Position, error) {
	r, err := cs.loadRegistry(ctx)
	if err != nil {
		return nil, err
	}
	ends, trusted := make(map[string]store.Position, len(r.Chains)), cs.store.Loss().Found.IsZero()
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
			ends[chain] = endOfTime
			if h, err := keyring.UnsealValue[head](cs.keys, keys[i], stored[i].Value); err == nil && trusted {
				ends[chain] = h.Position
			}
		}
	}
	return ends, nil
}
