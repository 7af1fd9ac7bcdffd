package embedded

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if err := batch.Validate(); err != nil {
		return nil, err
	}
	batch = clone(batch) // the writer may still hold it after a caller gives up
	results := make([]store.Result, len(batch.Writes))
	err := s.submit(ctx, func(g *group) (err error) {
		if batch.Lazy {
			g.lazy++
		}
		for _, a := range batch.Appends {
			if err := g.append(a); err != nil {
				return err
			}
		}
		for i, w := range batch.Writes {
			if results[i], err = g.write(w); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func clone(batch store.Batch) store.Batch {
	batch = store.Batch{Appends: slices.Clone(batch.Appends), Writes: slices.Clone(batch.Writes), Lazy: batch.Lazy}
	for i := range batch.Appends {
		a := &batch.Appends[i]
		a.Data = slices.Clone(a.Data)
	}
	for i := range batch.Writes {
		w := &batch.Writes[i]
		w.Value, w.Join, w.Leave = slices.Clone(w.Value), slices.Clone(w.Join), slices.Clone(w.Leave)
	}
	return batch
}

func (g *group) write(w store.Write) (store.Result, error) {
	old, err := getRow(g.batch, w.Key)
	if err != nil {
		return store.Result{}, err
	}
	now := g.clock.next()
	current := old.live(now)
	switch {
	case current.Token == w.Token:
		return store.Result{Applied: true}, nil
	case !w.Blind && current.Token != w.If:
		return store.Result{Current: current}, nil
	case w.Token == store.Absent:
		return store.Result{Applied: true}, g.replace(w.Key, old, row{})
	}
	next := row{Record: store.Record{Value: w.Value, Token: w.Token, Time: time.UnixMicro(now)}}
	if w.TTL > 0 {
		next.expiry = now + max(w.TTL.Microseconds(), 1)
	}
	if current.Exists() {
		next.places = slices.Clone(old.places)
	}
	next.places = move(next.places, w)
	return store.Result{Applied: true}, g.replace(w.Key, old, next)
}

// move returns a record's places after a write.
func move(places []store.Place, w store.Write) []store.Place {
	places = slices.DeleteFunc(places, func(p store.Place) bool { return slices.Contains(w.Leave, p.Index) })
	for _, join := range w.Join {
		places = slices.DeleteFunc(places, func(p store.Place) bool { return p.Index == join.Index })
		places = append(places, join)
	}
	return places
}

// replace turns a key's stored row into next, which is zero to delete it.
//
// The key of a place or an expiry is never set while it already exists, which SingleDelete
// requires. The tombstone of a SingleDelete disappears as soon as it meets its key, usually in
// the first flush. So an index that many records join and leave stays quick to read.
func (g *group) replace(key string, old, next row) error {
	var errs []error
	for _, p := range old.places {
		if !slices.Contains(next.places, p) {
			errs = append(errs, g.batch.SingleDelete(placeKey(p, key), nil))
		}
	}
	for _, p := range next.places {
		if !slices.Contains(old.places, p) {
			errs = append(errs, g.batch.Set(placeKey(p, key), nil, nil))
		}
	}
	if old.expiry != 0 {
		errs = append(errs, g.batch.SingleDelete(expiryKey(old.expiry, key), nil))
	}
	if next.expiry != 0 {
		errs = append(errs, g.batch.Set(expiryKey(next.expiry, key), nil, nil))
		if old.expiry == 0 {
			g.expiring++
		}
	}
	if next.Exists() {
		errs = append(errs, g.batch.Set(recordKey(key), next.encode(), nil))
	} else {
		g.garbage += uint64(len(key)*(2+len(old.places)) + len(old.Value))
		errs = append(errs, g.batch.Delete(recordKey(key), nil))
	}
	return errors.Join(errs...)
}
