package audit

import (
	"slices"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

func (r *replica) listed(q Query) (ids []string) {
	r.t.Helper()
	for {
		list, err := r.List(r.t.Context(), q)
		records, next := list.Records, list.Next
		must(r.t, err)
		if q.Limit > 0 && len(records) > q.Limit {
			r.t.Fatalf("%d records for a limit of %d", len(records), q.Limit)
		}
		for _, record := range records {
			ids = append(ids, record.ID)
		}
		q.Cursor = next
		if next == "" {
			return ids
		}
	}
}

func TestACallWinsOverItsIntent(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.start(Options{Retention: time.Hour}), w.start(Options{Retention: time.Hour})
		early, late, alone := callRecord("early"), callRecord("late"), intentRecord("alone")
		a.put(early, intentRecord("late"))
		b.put(intentRecord("early"), late, alone, Record{ID: "op", Type: TypeOperator, Operation: &Operation{Command: "revoke"}})

		for _, want := range []Record{early, late, alone} {
			got, found, err := a.Find(t.Context(), want.ID)
			must(t, err)
			equal(t, true, found)
			equal(t, want, got)
		}
		_, found, err := a.Find(t.Context(), "never")
		must(t, err)
		equal(t, false, found)

		for _, limit := range []int{1, 50} {
			equal(t, []string{"alone", "late", "early"}, a.listed(Query{Limit: limit}))
			equal(t, []string{"alone"}, a.listed(Query{Limit: limit, Outcome: call.Pending}))
		}
	})
}

func TestOnlyTheLastIntentOfACallIsListed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.start(Options{}), w.start(Options{})
		lost := intentRecord("lost")
		lost.Outcome = call.Unknown
		a.put(intentRecord("lost"), callRecord("other"), intentRecord("lost"))
		w.pass(time.Second)
		b.put(lost)
		for _, limit := range []int{1, 50} {
			equal(t, []string{"lost", "other"}, a.listed(Query{Limit: limit}))
			equal(t, []string{"lost"}, a.listed(Query{Limit: limit, Outcome: call.Unknown}))
			equal(t, 0, len(a.listed(Query{Limit: limit, Outcome: call.Pending})))
		}
	})
}

func TestPagesCoverAllChainsInOrder(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		want := numbered("batched", 7)
		w.idle(Options{}).enqueue(want...).run().stop()
		replicas := []*replica{w.start(Options{}), w.start(Options{}), w.start(Options{})}
		for i, id := range numbered("c", 40) {
			w.pass(time.Second)
			replicas[i*i%7%3].calls(id)
			want = append(want, id)
		}
		slices.Reverse(want)
		for _, limit := range []int{0, 1, 3, 47} {
			equal(t, want, replicas[0].listed(Query{Limit: limit}))
		}
	})
}

type stoppedClock struct {
	store.Store
	at time.Time
}

func (s stoppedClock) Now() time.Time { return s.at }

func TestPagesCoverChainsWithEqualPositions(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	w.Store = stoppedClock{w.Store, time.Now()}
	for _, name := range []string{"a", "b", "c"} {
		w.idle(Options{}).enqueue(numbered(name, 3)...).run().stop()
	}
	r := w.idle(Options{})
	whole := r.listed(Query{})
	equal(t, 9, len(whole))
	equal(t, whole, r.listed(Query{Limit: 1}))
	equal(t, whole, r.listed(Query{Limit: 2}))
}

func TestListFilters(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).start(Options{})
	r.calls("other")
	wanted := callRecord("wanted")
	wanted.Time = wanted.Time.Add(time.Minute)
	wanted.Agent, wanted.User, wanted.Run, wanted.Upstream, wanted.Tool, wanted.Outcome = "a", "u", "r", "up", "t", call.Failed
	r.put(wanted)
	for _, q := range []Query{{Agent: "a"}, {User: "u"}, {Run: "r"}, {Upstream: "up"}, {Tool: "t"}, {Outcome: call.Failed}, {Since: wanted.Time}} {
		equal(t, []string{"wanted"}, r.listed(q))
	}
	equal(t, nil, r.listed(Query{Agent: "a", User: "someone"}))

	for _, cursor := range []string{"x", "1.2", "-1.0.a", "1.-1.a", "9223372036854775807.0.a"} {
		_, err := r.List(t.Context(), Query{Cursor: cursor})
		wantErr(t, ErrBadCursor, err)
	}
}

func TestAPageScansABoundedAmount(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	rare := callRecord("rare")
	rare.Outcome = call.Failed
	w.start(Options{}).put(rare)
	r := w.idle(Options{}).enqueue(numbered("c", maxScanLines+1)...).run()
	r.stop()

	list, err := r.List(t.Context(), Query{Outcome: call.Failed})
	records, next := list.Records, list.Next
	if err != nil || len(records) != 0 || next == "" {
		t.Fatalf("List = %v, %q, %v", records, next, err)
	}
	equal(t, []string{"rare"}, r.listed(Query{Outcome: call.Failed, Cursor: next}))
}
