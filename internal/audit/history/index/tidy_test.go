package index_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
)

// segments counts the heads in the store.
func (w *watched) segments() (n int) {
	for key := range w.held() {
		if strings.HasSuffix(key, ":h0") {
			n++
		}
	}
	return n
}

func TestAFindReadsFewRecordsAfterMonthsOfSingleCalls(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		m := indextest.NewModel(t, w.open())
		var expired store.Position
		for range 60 * 12 {
			time.Sleep(2 * time.Hour)
			now := w.now()
			expired = now - store.Position(indextest.Retention.Microseconds())
			m.Add("a", now, batches(now, 1)...)
			m.Tidy(expired)
		}
		w.gets = 0
		m.Check(index.Span{Limit: 1000, Oldest: expired}, frequent)
		if w.gets > 5 || w.segments() > 12 {
			t.Errorf("a Find took %d reads of %d segments", w.gets, w.segments())
		}
		if kept := countFrequent(t, w.open()); kept > 30*12*9/8+1 {
			t.Errorf("it still has %d batches", kept)
		}
	})
}

func TestABusyIndexIsSmallAndQuickToPage(t *testing.T) {
	t.Parallel()
	const stretches, each = 40, 2000
	w := watch(t)
	m := indextest.NewModel(t, w.open())
	for i := range store.Position(stretches) {
		m.Add(fmt.Sprint(i%4), indextest.Start+(i+1)*each, batches(indextest.Start+i*each, each)...)
		m.Tidy(0)
	}
	size := 0
	for _, value := range w.held() {
		size += len(value)
	}
	if postings := 2 * stretches * each; size > 10*postings || w.bytes > 6*size || w.largest > 2048 || w.segments() > 8 {
		t.Errorf("%d postings take %d bytes in %d segments, after %d were written, at most %d in a record", postings, size, w.segments(), w.bytes, w.largest)
	}
	w.recordsRead = 0
	m.Check(index.Span{Limit: 50, Newest: index.Batch{Position: indextest.Start + 3*each}}, frequent)
	if w.recordsRead > 1+4*w.segments() {
		t.Errorf("a page far back took %d records", w.recordsRead)
	}
	// The largest segment has several directories.
	terms := make([]index.Term, stretches*each/16)
	for i := range terms {
		terms[i] = indextest.Term(int(indextest.Start) + 16*i)
	}
	m.Check(index.Span{Limit: 2}, terms...)
}

func TestManyChainsLeaveTheManifestSmall(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const chains = 1000
		w := watch(t)
		m := indextest.NewModel(t, w.open())
		for i := range store.Position(chains) { // with no Tidy between them, as when old chains are indexed
			var postings []index.Posting
			if i%4 == 0 {
				postings = batches(indextest.Start+i, 1)
			}
			m.Add(fmt.Sprintf("%016x", i), indextest.Start+i, postings...)
		}
		m.CheckMarks()
		m.Check(index.Span{Limit: chains}, frequent)
		if w.manifestSize > 24<<10 {
			t.Errorf("the manifest grew to %d bytes", w.manifestSize)
		}

		x, later := w.open(), w.now()+indextest.Start
		must(t, x.Add(t.Context(), index.Stretch{Chain: "running", Last: later}))
		must(t, catchUp(t.Context(), x, withEmptyChains(nil)))
		must(t, x.Tidy(t.Context(), 0))
		must(t, x.Tidy(t.Context(), later))
		if marks, err := x.Marks(t.Context()); err != nil || len(marks) != 1 || marks["running"] != later {
			t.Errorf("there are %d marks, %v", len(marks), err)
		}
		w.checkAllIsFreed()
	})
}

func TestAnIdleIndexWritesNothing(t *testing.T) {
	t.Parallel()
	for _, log := range [][]index.Stretch{nil, withEmptyChains(stretches(20))} {
		w := watch(t)
		x := w.open()
		must(t, catchUp(t.Context(), x, log))
		must(t, x.Tidy(t.Context(), 0))
		w.commits = 0
		must(t, catchUp(t.Context(), x, log))
		must(t, x.Tidy(t.Context(), 1))
		if countFrequent(t, x); w.commits > 0 {
			t.Errorf("it made %d commits", w.commits)
		}
	}
}

func TestTheStoresReserveIsLeftToCalls(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		x := w.open()
		must(t, catchUp(t.Context(), x, stretches(2000)))
		for _, w.spare = range []int64{50_000, 0} {
			w.commits = 0
			if must(t, x.Tidy(t.Context(), 0)); w.commits > 0 {
				t.Errorf("with %d bytes spare it made %d commits", w.spare, w.commits)
			}
		}
		if err := x.Add(t.Context(), index.Stretch{Chain: "new", Last: 1}); !errors.Is(err, store.ErrFull) || w.commits > 0 {
			t.Errorf("got %v, after %d commits", err, w.commits)
		}
		w.checkAllIsFreed()
	})
}

func TestARaisedRetentionKeepsOldSegments(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		must(t, index.New(w, w.keys, time.Hour).Add(t.Context(), stretches(20)[0]))
		x := w.open()
		for range 100 {
			time.Sleep(time.Hour)
			must(t, x.Tidy(t.Context(), 0))
		}
		if countFrequent(t, x) != 20 {
			t.Error("some batches are missing")
		}
	})
}

func TestSegmentsExpireWithoutTheirManifest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		must(t, catchUp(t.Context(), w.open(), stretches(20)))
		time.Sleep(indextest.Retention + store.StepMargin + time.Second)
		for key := range w.held() {
			if !isManifest(key) {
				t.Errorf("%s is still there", key)
			}
		}
	})
}

func TestAReplacedIndexIsFreed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		old, next := watch(t), watch(t)
		must(t, catchUp(t.Context(), old.open(), withEmptyChains(stretches(20))))
		must(t, old.open().Tidy(t.Context(), 0))
		x := old.open().ReplacedBy(next.open())
		must(t, catchUp(t.Context(), x, stretches(20)))
		for range 2 {
			must(t, x.Tidy(t.Context(), 0))
			time.Sleep(2 * time.Minute)
		}
		old.commits = 0
		must(t, x.Tidy(t.Context(), 0))
		if len(old.held()) > 0 || old.commits > 0 || next.segments() != 1 || countFrequent(t, x) != 60 {
			t.Errorf("the old index has %d records and made %d commits, and the new one has %d segments", len(old.held()), old.commits, next.segments())
		}
	})
}
