package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// row is a record with its expiry and its places in indexes.
type row struct {
	record  store.Record
	expires time.Time        // zero for never
	scores  map[string]int64 // by index
}

// copyRecord returns a record whose value the caller may change.
func (r row) copyRecord() store.Record {
	r.record.Value = slices.Clone(r.record.Value)
	return r.record
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = s.live(key).copyRecord()
	}
	return records, nil
}

// Range implements store.Store. It looks at every record in the store.
func (s *Store) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	if page.Limit < 1 {
		return nil, store.ErrLimit
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	order := func(a, b store.Cursor) int {
		if page.Reverse {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Key, b.Key))
	}
	var members []store.Member
	for key := range s.rows {
		r := s.live(key)
		score, joined := r.scores[index]
		at := store.Cursor{Score: score, Key: key}
		if joined && (page.After == store.Cursor{} || order(at, page.After) > 0) {
			members = append(members, store.Member{Cursor: at, Record: r.copyRecord()})
		}
	}
	slices.SortFunc(members, func(a, b store.Member) int { return order(a.Cursor, b.Cursor) })
	return members[:min(len(members), page.Limit)], nil
}

// live returns the row of a key, or a zero row if it is absent or has expired.
func (s *Store) live(key string) row {
	r := s.rows[key]
	if !r.expires.IsZero() && !time.Now().Before(r.expires) {
		delete(s.rows, key)
		return row{}
	}
	return r
}

func (s *Store) write(w store.Write) store.Result {
	old := s.live(w.Key)
	switch {
	case old.record.Token == w.Token:
		return store.Result{Applied: true}
	case !w.Blind && old.record.Token != w.If:
		return store.Result{Current: old.copyRecord()}
	case w.Token == store.Absent:
		delete(s.rows, w.Key)
		return store.Result{Applied: true}
	}
	next := row{record: store.Record{Value: slices.Clone(w.Value), Token: w.Token, Time: s.nextTime()}, scores: old.scores}
	if w.TTL > 0 {
		next.expires = time.Now().Add(w.TTL)
	}
	if next.scores == nil {
		next.scores = map[string]int64{}
	}
	for _, index := range w.Leave {
		delete(next.scores, index)
	}
	for _, p := range w.Join {
		next.scores[p.Index] = p.Score
	}
	s.rows[w.Key] = next
	return store.Result{Applied: true}
}
