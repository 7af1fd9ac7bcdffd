package authz

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// WriteBack stores again the revocations that this gateway knows of and that the store has lost.
func (r *Revocations) WriteBack(ctx context.Context) error {
	v, err := r.load(ctx)
	if err != nil {
		return err
	}
	return r.withViewLock(ctx, func() error { return r.install(ctx, v) })
}

// keepLost is called before next replaces old. A revocation that only old has was either lifted or
// lost. If the store has lost anything since old was loaded, it counts as lost, and goes back into
// the store and into next. The caller holds viewLock.
func (r *Revocations) keepLost(ctx context.Context, old, next *view) error {
	gone := old.sealedRecords()
	for key := range next.sealedRecords() {
		delete(gone, key)
	}
	if len(gone) == 0 {
		return nil
	}
	// Only a commit checks for a loss, and next may have been loaded before the first one.
	if err := r.store.Ping(ctx); err != nil || r.store.Loss().Signs == old.signs {
		return err
	}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(gone)), pageSize) {
		var records, feed store.Batch
		for _, key := range keys {
			records.Writes = append(records.Writes, store.Write{Key: key, Token: store.NewToken(), Value: gone[key], Join: []store.Place{placeOf(key)}})
			feed.Appends = append(feed.Appends, store.Append{Log: feedName, Data: []byte(key)})
		}
		for _, batch := range [...]store.Batch{records, feed} { // in this order, as in publish
			if _, err := r.store.Commit(ctx, batch); err != nil {
				return err
			}
		}
		for _, w := range records.Writes {
			next.apply(w.Key, store.Record{Token: w.Token, Value: w.Value})
		}
	}
	r.log.Warn("wrote back the revocations that the store had lost", "revocations", len(gone))
	return nil
}

func (v *view) sealedRecords() map[string][]byte {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return maps.Clone(v.sealed)
}
