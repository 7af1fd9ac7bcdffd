package audit

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

func (r *replica) scanned(q Query) (ids []string, missing string) {
	r.t.Helper()
	missing, err := r.Scan(r.t.Context(), q, func(record Record) bool {
		ids = append(ids, record.ID)
		return true
	})
	must(r.t, err)
	return ids, missing
}

func TestSinceGoesByTheStoresClock(t *testing.T) {
	for _, lead := range []time.Duration{-3 * time.Hour, 0, 3 * time.Hour} {
		inBubble(t, func(t *testing.T, w *world) {
			w.pass(lead)
			r := w.start(Options{Retention: 2 * time.Hour})
			// putFrom stores the record of a gateway whose clock is off.
			putFrom := func(id string, off time.Duration) {
				record := callRecord(id)
				record.Time, record.StoreTime = record.Time.Add(off), r.StoreTime(record.Time)
				r.put(record)
			}
			putFrom("old, from a fast clock", 5*time.Hour)
			r.calls("old, of format 1")
			time.Sleep(30 * time.Second)
			since := time.Now()
			putFrom("exact", 0)
			putFrom("from a slow clock", -5*time.Hour)
			r.calls("of format 1")

			want := []string{"of format 1", "from a slow clock", "exact"}
			equal(t, want, r.listed(Query{Since: since}))
			ids, missing := r.scanned(Query{Since: since})
			equal(t, want, ids)
			equal(t, "", missing)
		})
	}
}

func TestScanSaysWhatItCannotRead(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		r.calls("a", "b")
		w.rewrite(r.writer.chain, func(entries []store.Entry) []store.Entry {
			entries[0].Data[len(entries[0].Data)-1]++
			return entries
		})
		ids, missing := r.scanned(Query{})
		equal(t, []string{"b"}, ids)
		equal(t, true, strings.Contains(missing, "cannot be decrypted"))
	})
}

func TestFindAllReadsMoreThanOneAnswerOfTheStoreHolds(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, w *world) {
		replicas, ids := []*replica{w.start(Options{}), w.start(Options{})}, numbered("c", 200)
		for i, id := range ids {
			record := callRecord(id)
			record.Result = []byte(`"` + strings.Repeat("x", 15<<10) + `"`)
			replicas[i%2].put(record)
		}
		found, err := replicas[0].FindAll(t.Context(), append(ids, "absent"))
		must(t, err)
		equal(t, len(ids), len(found))
		equal(t, false, slices.ContainsFunc(ids, func(id string) bool { return found[id].ID != id }))
	})
}
