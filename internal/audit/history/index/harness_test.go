package index_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

var errCut = errors.New("the store is cut off")

// watched is a memory store that counts what the index does, and can fail. It is for one goroutine.
type watched struct {
	*memory.Store
	t    *testing.T
	keys *keyring.Keyring

	written                         map[string]bool
	commits, bytes, largest         int
	gets, recordsRead, manifestSize int
	spare                           int64
	// beforeGet and commit, if set, are called for each Get and in place of each Commit.
	beforeGet func(keys []string)
	commit    func(apply func()) error
}

func watch(t *testing.T) *watched {
	s := memory.New()
	return &watched{Store: s, t: t, keys: keysOf(t, s), written: map[string]bool{}, spare: store.Plenty}
}

func (w *watched) open() *index.Stored { return index.New(w, w.keys, indextest.Retention) }

// unwatched opens the index as another gateway, which no fault reaches.
func (w *watched) unwatched() *index.Stored { return index.New(w.Store, w.keys, indextest.Retention) }

func (w *watched) now() store.Position { return store.PositionAt(w.Now()) }

func (w *watched) Spare() int64 { return w.spare }

func (w *watched) Room() error {
	if w.spare <= 0 {
		return store.ErrFull
	}
	return nil
}

func (w *watched) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if w.beforeGet != nil {
		w.beforeGet(keys)
	}
	w.gets, w.recordsRead = w.gets+1, w.recordsRead+len(keys)
	return w.Store.Get(ctx, keys...)
}

func (w *watched) Commit(ctx context.Context, b store.Batch) (results []store.Result, err error) {
	w.commits++
	for _, write := range b.Writes {
		if write.Token != store.Absent {
			w.written[write.Key] = true
		}
		if w.bytes += len(write.Value); isManifest(write.Key) {
			w.manifestSize = max(w.manifestSize, len(write.Value))
		} else {
			w.largest = max(w.largest, len(write.Value))
		}
	}
	apply := func() { results, err = w.Store.Commit(ctx, b) }
	if w.commit == nil {
		apply()
	} else if failure := w.commit(apply); failure != nil {
		return nil, failure
	}
	return results, err
}

func isManifest(key string) bool { return strings.HasSuffix(key, "index") }

// held returns the records that the index has written and that still exist, by key.
func (w *watched) held() map[string][]byte {
	keys, held := slices.Collect(maps.Keys(w.written)), map[string][]byte{}
	records, err := w.Store.Get(w.t.Context(), keys...)
	must(w.t, err)
	for i, r := range records {
		if r.Exists() {
			held[keys[i]] = r.Value
		}
	}
	return held
}

// checkAllIsFreed lets everything expire, long before any TTL ends. It must be called in a synctest bubble.
func (w *watched) checkAllIsFreed() {
	w.t.Helper()
	time.Sleep(time.Hour)
	must(w.t, w.open().Tidy(w.t.Context(), store.MaxNumber))
	if held := w.held(); len(held) > 0 {
		w.t.Errorf("the store still has %v", slices.Sorted(maps.Keys(held)))
	}
}

// frequent is a term that every batch of batches has.
const frequent index.Term = 7

// batches returns the postings of n batches from a position on. Each has a term of its own, and frequent.
func batches(from store.Position, n int) (postings []index.Posting) {
	for p := from; p < from+store.Position(n); p++ {
		postings = append(postings, index.Posting{Term: indextest.Term(int(p)), Position: p}, index.Posting{Term: frequent, Position: p})
	}
	return postings
}

// stretches returns three chains' first stretches, which are enough for a merge.
func stretches(n int) (all []index.Stretch) {
	for i := range 3 {
		from := indextest.Start + store.Position(i*n/2) // they overlap in time
		all = append(all, index.Stretch{Chain: fmt.Sprint(i), Last: from + store.Position(n), Postings: batches(from, n)})
	}
	return all
}

// catchUp adds what the marks say is missing, as a gateway does from the log.
func catchUp(ctx context.Context, x index.Index, log []index.Stretch) error {
	marks, err := x.Marks(ctx)
	for _, s := range log {
		if s.After = marks[s.Chain]; err == nil && s.After < s.Last {
			s.Postings = slices.DeleteFunc(slices.Clone(s.Postings), func(p index.Posting) bool { return p.Position <= s.After })
			err = x.Add(ctx, s)
		}
	}
	return err
}

func countFrequent(t *testing.T, x index.Index) int {
	t.Helper()
	found, err := x.Find(t.Context(), index.Span{Limit: 1 << 30}, frequent)
	must(t, err)
	return len(found[0])
}
