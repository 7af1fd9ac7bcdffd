package storetest

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

func (t T) appendAt(log string, positions ...store.Position) {
	t.Helper()
	var batch store.Batch
	for _, p := range positions {
		batch.Appends = append(batch.Appends, store.Append{Log: log, Position: p, Data: []byte("\x00data")})
	}
	t.Commit(batch)
}

// reads checks the positions in a span, which by default is a whole log.
func (t T) reads(log string, span store.Span, positions ...store.Position) {
	t.Helper()
	if span.Limit == 0 {
		span.Limit = math.MaxInt
	}
	var want []store.Entry
	for _, p := range positions {
		want = append(want, store.Entry{Position: p, Data: []byte("\x00data")})
	}
	equal(t, fmt.Sprintf("%+v of %s", span, log), t.Read(log, span), want)
}

func testEntries(t T) {
	t.appendAt("l", 10, 20, 30)
	got, err := t.Store.Entries(t.Context(), "l", 30, 15, 10)
	t.Must(err)
	equal(t, "the entries", got, []store.Entry{{Position: 30, Data: []byte("\x00data")}, {}, {Position: 10, Data: []byte("\x00data")}})

	half := make([]byte, store.EntriesBytes/2)
	t.Commit(store.Batch{Appends: []store.Append{{Log: "large", Position: 1, Data: half}, {Log: "large", Position: 2, Data: half}}})
	got, err = t.Store.Entries(t.Context(), "large", 1, 2, 1, 2)
	t.Must(err)
	equal(t, "the number of large entries", len(got), 2)
}

func testReadAndGet(t T) {
	t.appendAt("l", 10, 20, 30, 40)
	t.Apply(store.Write{Key: "b", Token: store.NewToken(), Value: []byte("value")})
	entries, records, err := store.ReadAndGet(t.Context(), t.Store, "l", 10, 2, "a", "b", "c")
	t.Must(err)
	equal(t, "the entries", entries, t.Read("l", store.Span{After: 10, Limit: 2}))
	equal(t, "the records", records, []store.Record{{}, t.Get("b"), {}})
}

func testSpans(t T) {
	t.reads("l", store.Span{})
	t.appendAt("l", 1, 20, 30)
	t.appendAt("ll", 15)
	t.reads("l", store.Span{}, 1, 20, 30)
	t.reads("l", store.Span{Limit: 2}, 1, 20)
	t.reads("l", store.Span{After: 1}, 20, 30)
	t.reads("l", store.Span{After: 19}, 20, 30)
	t.reads("l", store.Span{After: 30})
	t.reads("l", store.Span{After: math.MaxInt64})
	t.reads("l", store.Span{After: store.PositionAt(time.Time{})}, 1, 20, 30)
	t.reads("l", store.Span{Reverse: true}, 30, 20, 1)
	t.reads("l", store.Span{Reverse: true, Limit: 1}, 30)
	t.reads("l", store.Span{Reverse: true, After: 30}, 20, 1)
	t.reads("l", store.Span{Reverse: true, After: 1})
}

func testPositions(t T) {
	t.appendAt("own", 5, 5, 3, 6)
	t.appendAt("own", 6, 4, 7)
	t.reads("own", store.Span{}, 5, 6, 7)

	before := t.Store.Now().Add(-time.Second)
	t.appendAt("timed", 0)
	if p := t.Read("timed", store.Span{Limit: 1})[0].Position; p < store.PositionAt(before) || p > store.PositionAt(t.Store.Now().Add(time.Second)) {
		t.Errorf("position %d is not the time of its append", p)
	}
	ahead := store.PositionAt(before.Add(time.Hour))
	t.appendAt("raised", ahead, 0)
	t.appendAt("raised", 0)
	t.reads("raised", store.Span{}, ahead, ahead+1, ahead+2)
}

func testConcurrentAppends(t T) {
	const writers, each = 16, 20
	var wg sync.WaitGroup
	defer wg.Wait()
	for w := range byte(writers) {
		wg.Go(func() {
			for i := range byte(each) {
				if _, err := t.Store.Commit(t.Context(), store.Batch{Appends: []store.Append{{Log: "l", Data: []byte{w, i}}}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	// A reader that follows the log misses nothing.
	var next [writers]byte
	span := store.Span{Limit: 7, Wait: 10 * time.Second}
	for slices.Min(next[:]) < each {
		entries := t.Read("l", span)
		if len(entries) == 0 {
			t.Fatalf("the log ended with these counts: %v", next)
		}
		for _, e := range entries {
			if e.Position <= span.After || e.Data[1] != next[e.Data[0]] {
				t.Fatalf("entry %v follows position %d and counts %v", e, span.After, next)
			}
			span.After = e.Position
			next[e.Data[0]]++
		}
	}
}

func testTrim(t T) {
	trim := func(before store.Position) { t.Must(t.Store.Trim(t.Context(), "l", before)) }
	trim(5)
	t.appendAt("l", 1, 2, 3)
	t.appendAt("ll", 1)
	trim(-1)
	trim(0)
	trim(1)
	t.reads("l", store.Span{}, 1, 2, 3)
	trim(3)
	t.appendAt("l", 2)
	t.reads("l", store.Span{}, 3)
	trim(math.MaxInt64)
	t.reads("l", store.Span{})
	t.reads("ll", store.Span{}, 1)
	t.appendAt("l", 2) // an empty log keeps nothing, not even its end
	t.reads("l", store.Span{}, 2)
}

func testWait(t T) {
	start := time.Now()
	t.reads("l", store.Span{Wait: brief})
	if waited := time.Since(start); waited < brief {
		t.Errorf("waited %v of %v", waited, brief)
	}
	t.reads("l", store.Span{Wait: time.Nanosecond})
	t.reads("l", store.Span{Wait: time.Hour, Reverse: true})

	t.appendAt("l", 1)
	t.reads("l", store.Span{Wait: time.Hour}, 1)
	done := make(chan []store.Entry)
	for range 3 {
		go func() {
			entries, _ := t.Store.Read(t.Context(), "l", store.Span{After: 2, Limit: 9, Wait: time.Hour})
			done <- entries
		}()
	}
	t.reads("other", store.Span{Wait: brief}) // lets them begin to wait
	t.appendAt("l", 2)
	t.appendAt("l", 3)
	for range 3 {
		equal(t, "entries of a waiter", <-done, []store.Entry{{Position: 3, Data: []byte("\x00data")}})
	}
}
