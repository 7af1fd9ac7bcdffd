package audit

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// indexed reports whether the index has reached the end of another replica's chain.
func (r *replica) indexed(other *replica) bool {
	r.t.Helper()
	marks, err := r.searcher.index.Marks(r.t.Context())
	must(r.t, err)
	return marks[other.writer.chain] == store.Position(other.writer.latest.Load())
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// writeOld stores a call in a batch of format 1, with its pointer.
func (r *replica) writeOld(record Record) {
	r.t.Helper()
	it := newItem(r.keys, record, nil)
	it.pointer = pointerKey(TypeCall, record.ID)
	b := r.writer.prepare([]*item{it})
	b.Appends[0].Data = r.keys.Seal(entryPlace(r.writer.chain, b.head.Position), b.lines)
	_, err := r.writer.commit(r.t.Context(), b)
	must(r.t, err)
}

func TestAProcessIndexesItsOwnChain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		r.calls("a")
		equal(t, false, r.indexed(r))
		pass(indexEvery)
		equal(t, true, r.indexed(r))

		pass(24 * time.Hour)
		r.calls("after a long pause")
		pass(indexEvery)
		equal(t, true, r.indexed(r))

		r.calls("just before the stop")
		r.stop()
		equal(t, true, r.indexed(r))
	})
}

func TestTheChainsOfOthersAreAdopted(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		old, dead := w.idle(Options{}), w.idle(Options{})
		old.writeOld(orderRecord("old", "ord_17"))
		pass(time.Hour)
		dead.write(orderRecord("dead", "ord_17"))
		a, _ := w.start(Options{}), w.start(Options{})

		pass(indexEvery + time.Second)
		equal(t, []bool{true, false}, []bool{a.indexed(old), a.indexed(dead)})
		pass(abandonedAfter + adoptEvery)
		equal(t, true, a.indexed(dead))
		equal(t, []string{"dead", "old"}, a.listed(Query{Value: "ord_17"}))
		a.intact(2, 2)

		// The process was only paused, and finds its mark moved.
		dead.write(orderRecord("woken", "ord_17"))
		dead.indexNow()
		equal(t, true, a.indexed(dead))
		equal(t, []string{"woken", "dead", "old"}, a.listed(Query{Value: "ord_17"}))
	})
}

func TestABatchPastItsHeadIsIndexed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		dead := w.idle(Options{})
		dead.write(callRecord("answered"))
		dead.indexNow()
		b := dead.writer.prepare([]*item{newItem(w.keys, callRecord("torn"), nil)})
		_, err := w.Commit(t.Context(), store.Batch{Appends: b.Appends})
		must(t, err)

		r := w.start(Options{})
		pass(time.Minute)
		r.wantFound("torn", TypeCall)
	})
}

func TestALargeOldLogKeepsNoCallFromBeingLookedUp(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r, old := w.idle(Options{}), w.idle(Options{})
	r.searcher.maxTail = 2 * entryCost
	r.write(callRecord("new"))
	for _, id := range numbered("old", 10) {
		old.writeOld(callRecord(id))
	}
	r.wantFound("new", TypeCall)
	r.wantFound("old0", TypeCall)
	r.wantFound("never", "")
}

func TestIndexingGoesOnAfterAnOutageAndALostReply(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		ix := w.newIndex()
		r := w.start(Options{Index: ix})
		ix.away.Store(true)
		r.calls("a")
		pass(time.Minute)
		ix.away.Store(false)
		w.loseReply.Store(true)
		pass(time.Minute)
		r.calls("b")
		pass(time.Minute)
		equal(t, true, r.indexed(r))
		equal(t, []string{"b", "a"}, r.listed(Query{Value: "refunds"}))
	})
}

func TestADamagedBatchIsPassedOverAndOwnedUpTo(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r := w.idle(Options{})
	r.write(orderRecord("damaged", "ord_17"))
	r.write(orderRecord("whole", "ord_17"))
	w.rewrite(r.writer.chain, func(entries []store.Entry) []store.Entry {
		entries[0].Data = []byte("damaged")
		return entries
	})
	equal(t, unreadable, r.page(Query{Value: "ord_17"}).Incomplete)
	r.indexNow()
	equal(t, true, r.indexed(r))
	equal(t, []string{"whole"}, r.listed(Query{Value: "ord_17"}))
	equal(t, notAllIndexed, r.page(Query{Value: "ord_17"}).Incomplete)
}

func TestTheIndexOutlivesTheSecret(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	before := w.idle(Options{})
	before.write(orderRecord("before", "ord_17"))
	before.indexNow()
	w.useSecrets("b", "a")
	after := w.idle(Options{})
	after.write(orderRecord("after", "ord_17"))

	// A gateway that lacks the new secret must leave that chain to the others.
	w.pass(time.Minute)
	_, _ = before.indexer.adopt(t.Context())
	equal(t, false, after.indexed(after))
	after.indexNow()
	equal(t, []string{"after", "before"}, after.listed(Query{Value: "ord_17"}))
}

func TestEndedChainsCostLittle(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	var r *replica
	for _, id := range numbered("c", 100) {
		r = w.idle(Options{})
		r.write(orderRecord(id, id))
		r.indexNow()
		w.pass(time.Minute)
	}
	reads := 0
	w.onRead = func() { reads++ }
	_, err := r.indexer.adopt(t.Context())
	must(t, err)
	r.indexNow()
	equal(t, []string{"c7"}, r.listed(Query{Value: "c7"}))
	equal(t, 2, len(r.page(Query{Limit: 2}).Records))
	if reads > 10 {
		t.Errorf("%d reads for 100 chains", reads)
	}
}

func TestAnIdleIndexerSleeps(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		var reads atomic.Int64
		w.onRead = func() { reads.Add(1) }
		w.start(Options{}).calls("a")
		pass(time.Hour)
		before := reads.Load()
		pass(time.Hour)
		if n := reads.Load() - before; n > int64(time.Hour/maxIdle) {
			t.Errorf("%d reads in an idle hour", n)
		}
	})
}

func TestExpiredCallsAreNotFound(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{Retention: time.Hour})
		r.put(orderRecord("expired", "ord_17"))
		pass(3 * time.Hour)
		r.put(orderRecord("kept", "ord_17"))
		pass(time.Minute)
		equal(t, true, r.indexed(r))
		equal(t, []string{"kept"}, r.listed(Query{Value: "ord_17"}))
		r.wantFound("expired", "")
	})
}
