package history

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Records is a Store whose records and indexes move as well as its logs. It is safe for concurrent use.
type Records struct {
	*Store
	source  store.Source
	movable store.Movable
	unmoved unmoved
}

// NewRecords returns s with the records of some features moving. source is the Redis of s. Those features must
// commit through the result, and its Move and Sweep must be run.
func NewRecords(s *Store, source store.Source, features ...store.Movable) *Records {
	r := &Records{Store: s, source: source}
	for _, f := range features {
		r.movable.Records, r.movable.Indexes = append(r.movable.Records, f.Records...), append(r.movable.Indexes, f.Indexes...)
	}
	return r
}

// kindOf returns nil for a key that does not move.
func (r *Records) kindOf(key string) *store.RecordKind {
	for i := range r.movable.Records {
		if kind := &r.movable.Records[i]; strings.HasPrefix(key, kind.Prefix) {
			return kind
		}
	}
	return nil
}

// Commit implements store.Store. It notes in memory which records are to move, so Redis has no more work for a call.
func (r *Records) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	results, err := r.Store.Commit(ctx, batch)
	for i, w := range batch.Writes {
		if r.link.configured && r.kindOf(w.Key) != nil && (err != nil || results[i].Applied) {
			r.unmoved.add(w.Key)
		}
	}
	return results, err
}

// Get implements store.Store. It asks PostgreSQL only about keys that Redis cannot answer for.
func (r *Records) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	records, err := r.Store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	return r.withMoved(ctx, keys, records)
}

// ReadAndGet implements store.BothReader.
func (r *Records) ReadAndGet(ctx context.Context, log string, after store.Position, limit int, keys ...string) ([]store.Entry, []store.Record, error) {
	entries, records, err := r.Store.ReadAndGet(ctx, log, after, limit, keys...)
	if err == nil {
		records, err = r.withMoved(ctx, keys, records)
	}
	return entries, records, err
}

// withMoved takes what Redis has under some keys, and returns what the store has.
func (r *Records) withMoved(ctx context.Context, keys []string, records []store.Record) ([]store.Record, error) {
	first := slices.IndexFunc(keys, func(key string) bool { return r.kindOf(key) != nil })
	if first < 0 || !r.mayHaveMoved(ctx, keys[first], r.kindOf(keys[first]).Prefix) {
		return records, nil
	}
	found := make([]store.Placed, len(keys))
	for i, key := range keys {
		found[i] = store.Placed{Key: key, Record: records[i]}
	}
	if err := r.addMoved(ctx, found); err != nil {
		return nil, err
	}
	for i, p := range found {
		records[i] = p.Record
	}
	return records, nil
}

// addMoved takes what Redis has under some keys, and puts in its place the version that counts.
func (r *Records) addMoved(ctx context.Context, found []store.Placed) error {
	doubtful, err := r.doubtful(ctx, found)
	if err != nil || len(doubtful) == 0 {
		return err
	}
	keys := make([]string, len(doubtful))
	for i, p := range doubtful {
		keys[i] = p.Key
	}
	moved, err := r.db.Records().Versions(ctx, keys)
	if err != nil {
		return err
	}
	now := r.Now()
	for _, p := range doubtful {
		if version, ok := standing(moved[p.Key], r.kindOf(p.Key).CreateOnly, now); ok && (!p.Exists() || !version.Time.After(p.Time)) {
			*p = version
		}
	}
	return nil
}

// doubtful returns those of Redis's answers that a version in PostgreSQL may overrule.
func (r *Records) doubtful(ctx context.Context, found []store.Placed) (doubtful []*store.Placed, _ error) {
	var grouped []*store.Placed
	var digests []store.Digest
	for i := range found {
		p := &found[i]
		kind := r.kindOf(p.Key)
		if kind == nil || p.Exists() && !kind.CreateOnly {
			continue
		}
		if digest, ok := digestOf(kind, *p); ok {
			grouped, digests = append(grouped, p), append(digests, digest)
		} else {
			doubtful = append(doubtful, p)
		}
	}
	moved, err := r.source.HasDigests(ctx, digests...)
	for i, has := range moved {
		if has {
			doubtful = append(doubtful, grouped[i])
		}
	}
	return doubtful, err
}

// digestOf returns the digest that Redis keeps of a record that has moved, if it keeps one.
func digestOf(kind *store.RecordKind, p store.Placed) (store.Digest, bool) {
	if kind.Group == nil {
		return store.Digest{}, false
	}
	d := store.Digest{Group: kind.Group(p.Key), Key: p.Key, Expires: p.Expires}
	return d, d.Group != ""
}

// standing returns the version that counts among those of one key, which come earliest first.
func standing(versions []store.Placed, createOnly bool, now time.Time) (store.Placed, bool) {
	if !createOnly {
		versions = versions[max(len(versions)-1, 0):]
	}
	for _, p := range versions {
		if p.Expires.IsZero() || p.Expires.After(now) {
			return p, true
		}
	}
	return store.Placed{}, false
}

// Range implements store.Store. A place may be that of an outdated version. So the two stores only say which keys
// to look at, and each key is then listed where its present version is.
func (r *Records) Range(ctx context.Context, index string, page store.Page) (members []store.Member, _ error) {
	listed := map[string]bool{}
	for rest := page; ; {
		live, err := r.Store.Range(ctx, index, rest)
		if err != nil || rest == page && !r.mayHaveMoved(ctx, index, r.movable.Indexes...) {
			return live, err
		}
		keys, end, err := r.candidates(ctx, index, rest, live)
		if err != nil {
			return nil, err
		}
		found, err := r.source.Inspect(ctx, keys...)
		if err == nil {
			err = r.addMoved(ctx, found)
		}
		if err != nil {
			return nil, err
		}
		for _, m := range between(found, index, rest, end) {
			if !listed[m.Key] {
				members, listed[m.Key] = append(members, m), true
			}
		}
		if end == nil || len(members) >= page.Limit {
			return members[:min(len(members), page.Limit)], nil
		}
		rest.After = *end
	}
}

// candidates takes a page of an index in Redis, and returns the keys at the next places in either store. They are
// all the keys up to and including the place end, which is nil if the index has no more.
func (r *Records) candidates(ctx context.Context, index string, page store.Page, live []store.Member) (keys []string, end *store.Cursor, _ error) {
	places, err := r.db.Records().Places(ctx, index, page, r.Now())
	if err != nil {
		return nil, nil, err
	}
	for _, m := range live {
		places = append(places, m.Cursor)
	}
	slices.SortFunc(places, order(page))
	if len(places) >= page.Limit {
		places, end = places[:page.Limit], &places[page.Limit-1]
	}
	for _, place := range places {
		keys = append(keys, place.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys), end, nil
}

// between returns, in order, the records whose place in an index is after page.After and not after end.
func between(found []store.Placed, index string, page store.Page, end *store.Cursor) (members []store.Member) {
	compare := order(page)
	for _, p := range found {
		for _, place := range p.Places {
			at := store.Cursor{Score: place.Score, Key: p.Key}
			if place.Index == index && (page.After == store.Cursor{} || compare(page.After, at) < 0) && (end == nil || compare(at, *end) <= 0) {
				members = append(members, store.Member{Cursor: at, Record: p.Record})
			}
		}
	}
	slices.SortFunc(members, func(a, b store.Member) int { return compare(a.Cursor, b.Cursor) })
	return members
}

// order compares places in the order in which a page lists them.
func order(page store.Page) func(a, b store.Cursor) int {
	return func(a, b store.Cursor) int {
		if page.Reverse {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Key, b.Key))
	}
}
