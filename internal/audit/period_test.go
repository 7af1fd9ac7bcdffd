package audit

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// begun returns the record of a call that begins now.
func (r *replica) begun(id string) Record {
	record := callRecord(id)
	record.StoreTime = r.StoreTime(record.Time)
	return record
}

// spaced records a call after each pause, and returns when the calls began.
func (r *replica) spaced(pause time.Duration, ids ...string) (began []time.Time) {
	for _, id := range ids {
		time.Sleep(pause)
		record := r.begun(id)
		r.put(record)
		began = append(began, record.Time)
	}
	return began
}

func (r *replica) exportedFor(p Period) []byte {
	r.t.Helper()
	var out bytes.Buffer
	must(r.t, r.Export(r.t.Context(), &out, p))
	return out.Bytes()
}

// covers checks that the export of a period verifies, and has just these calls.
func (r *replica) covers(p Period, ids ...string) {
	r.t.Helper()
	file := r.exportedFor(p)
	equal(r.t, ids, idsOf(r.t, file, TypeCall))
	equal(r.t, Report{Records: len(ids), Chains: min(len(ids), 1), Sealed: true, Period: p}, r.verifyFile(file, false))
}

func TestExportOfAPeriod(t *testing.T) {
	for _, lead := range []time.Duration{0, 400 * time.Hour, -400 * time.Hour} {
		for _, pause := range []time.Duration{time.Second, time.Hour} {
			inBubble(t, func(_ *testing.T, w *world) {
				w.pass(lead)
				r := w.start(Options{})
				at := r.spaced(pause, "a", "b", "c", "d", "e")
				r.covers(Period{Since: at[1], Until: at[3]}, "b", "c")
				r.covers(Period{Since: at[3]}, "d", "e")
				r.covers(Period{Until: at[1]}, "a")
				r.covers(Period{Since: at[4].Add(pause)})
				r.covers(Period{Until: at[0]})
				r.covers(Period{Since: at[0].AddDate(-200, 0, 0), Until: at[0].AddDate(900, 0, 0)}, "a", "b", "c", "d", "e")
			})
		}
	}
}

func TestExportHasACallThatEndedLongAfterItsPeriod(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		at := r.spaced(time.Hour, "before", "quick")
		slow := r.begun("slow")
		r.spaced(24*time.Hour, "later", "still later")
		r.put(slow)
		r.spaced(time.Hour, "last")
		period := Period{Since: at[1], Until: at[1].Add(time.Minute)}
		r.covers(period, "quick", "slow")

		lines := slices.Collect(bytes.Lines(r.exportedFor(period)))
		without := bytes.Join(slices.Delete(lines, 3, 4), nil)
		equal(t, []string{"quick"}, idsOf(t, without, TypeCall))
		hasFault(t, r.verifyFile(without, false), "not those that were exported")
	})
}

func TestPeriodOfAnExportIsSigned(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		file := r.exportedFor(Period{Since: r.spaced(time.Hour, "a")[0]})
		for changed, want := range map[int]string{1: "not those that were exported", 2: "signature does not match"} {
			report := r.verifyFile(bytes.Replace(file, []byte(`"since":"2`), []byte(`"since":"1`), changed), false)
			hasFault(t, report, want)
			equal(t, Period{}, report.Period)
		}
	})
}

func TestExportOfAPeriodReportsWhatIsMissingFromIt(t *testing.T) {
	for removed, isFault := range []bool{false, false, true, true, true, true, true, false, false} {
		inBubble(t, func(t *testing.T, w *world) {
			r := w.start(Options{})
			at := r.spaced(time.Hour, numbered("c", 9)...)
			w.rewrite(r.writer.chain, func(all []store.Entry) []store.Entry { return slices.Delete(all, removed, removed+1) })
			report := r.verifyFile(r.exportedFor(Period{Since: at[3], Until: at[5].Add(time.Second)}), false)
			if (len(report.Faults) > 0) != isFault {
				t.Errorf("without entry %d, the faults are %q", removed, report.Faults)
			}
		})
	}
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		at := r.spaced(time.Hour, "a", "b", "c")
		w.rewrite(r.writer.chain, func(all []store.Entry) []store.Entry { return all[:1] })
		hasFault(t, r.verifyFile(r.exportedFor(Period{Since: at[2]}), false), "missing")
	})
}

// countingReads counts the reads of logs, and the entries that they return.
type countingReads struct {
	store.Store
	reads, entries int
}

func (c *countingReads) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	entries, err := c.Store.Read(ctx, log, span)
	c.reads, c.entries = c.reads+1, c.entries+len(entries)
	return entries, err
}

func TestExportReadsOnlyItsPeriodAndInLargePages(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		at := w.start(Options{}).spaced(time.Hour, numbered("c", 600)...)
		counted := &countingReads{Store: w}
		r := &replica{Log: New(counted, w.keys, Options{}), t: t}
		r.covers(Period{Since: at[300], Until: at[302]}, "c300", "c301")
		if counted.entries > 20 {
			t.Errorf("it read %d entries for two calls", counted.entries)
		}
		counted.reads = 0
		equal(t, 600, len(idsOf(t, r.exported(), TypeCall)))
		if counted.reads > 10 {
			t.Errorf("the whole log took %d reads", counted.reads)
		}
	})
}
