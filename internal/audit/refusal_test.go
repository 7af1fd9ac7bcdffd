package audit

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func (r *replica) refuse(n int, noAccess bool, record Record) {
	for range n {
		record.ID, record.Time = newID(), time.Now().UTC()
		_, _ = r.AppendRefusal(r.t.Context(), Refusal{Record: record, NoAccess: noAccess}) // it is queued even after an error
	}
}

// refusals is what the log holds of one agent.
type refusals struct{ Singly, Counted, CountRecords int }

func (r *replica) refusalsByAgent() map[string]refusals {
	r.t.Helper()
	export, all := r.exported(), map[string]refusals{}
	equal(r.t, 0, len(r.verifyFile(export, false).Faults))
	for text := range bytes.Lines(export) {
		var record Record
		must(r.t, json.Unmarshal(text, &record, lenient))
		if record.Call == nil {
			continue
		}
		found := all[record.Agent]
		if record.Type == TypeCount {
			found.Counted, found.CountRecords = found.Counted+int(record.Count), found.CountRecords+1
		} else {
			found.Singly++
		}
		all[record.Agent] = found
	}
	return all
}

func TestCallersWithoutAccessAreRecordedUpToARate(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r, large := w.start(Options{}), recordOf("verbose", "billing", "")
		large.Detail = strings.Repeat("x", 9*singleSize)
		r.refuse(1000, true, recordOf("", "billing", ""))
		r.refuse(3, true, recordOf("quiet", "billing", ""))
		r.refuse(50, true, large)
		r.refuse(150, false, recordOf("welcome", "billing", ""))
		time.Sleep(singleEvery)
		r.refuse(5, true, recordOf("", "search", ""))
		r.stop()
		equal(t, map[string]refusals{
			"": {singleBurst + 1, 904, 2}, "quiet": {3, 0, 0}, "verbose": {10, 40, 1}, "welcome": {150, 0, 0},
		}, r.refusalsByAgent())
	})
}

func TestALongFloodTakesLittleSpace(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		for range 3600 {
			r.refuse(3, true, recordOf("", "billing", ""))
			time.Sleep(time.Second)
		}
		r.StoreCounts(t.Context())
		got := r.refusalsByAgent()[""]
		if got.Singly+got.Counted != 3*3600 || got.Singly > singleBurst+60 || got.CountRecords > 70 {
			t.Errorf("an hour left %+v", got)
		}
		counts, err := r.List(t.Context(), Query{Counts: true, Limit: 1})
		must(t, err)
		if c := counts.Records[0]; c.Type != TypeCount || c.Upstream != "billing" || !c.Since.Before(c.Time) {
			t.Errorf("the list begins with %+v", c)
		}
		calls, err := r.List(t.Context(), Query{Limit: 1})
		must(t, err)
		equal(t, TypeCall, calls.Records[0].Type)
	})
}

func TestManyNamesShareOneCount(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const agents = 1000
		r := w.start(Options{})
		for i := range agents {
			r.refuse(1, true, recordOf(fmt.Sprint(i), "billing", ""))
		}
		r.stop()
		got := r.refusalsByAgent()
		equal(t, maxAllowances+maxGroups+1, len(got))
		equal(t, refusals{0, agents - maxAllowances - maxGroups, 1}, got[otherAgents])
	})
}

func TestRefusalsShareTheQueueWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r, large := w.start(Options{}), recordOf("heavy", "billing", "")
		large.Detail = strings.Repeat("x", 1<<20)
		w.down.Store(true)
		r.refuse(40, false, large)
		time.Sleep(time.Hour)
		r.refuse(40, false, large)
		r.refuse(200, false, recordOf("light", "billing", ""))
		w.down.Store(false)
		time.Sleep(time.Minute)
		equal(t, map[string]refusals{"heavy": {16, 64, 1}, "light": {200, 0, 0}}, r.refusalsByAgent())
	})
}

func TestRefusalsAddNothingToAFullStore(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		w.full.Store(true)
		r.refuse(20, false, recordOf("bot", "billing", ""))
		time.Sleep(time.Hour)
		equal(t, 0, w.commits.Load())
		w.full.Store(false)
		time.Sleep(time.Minute)
		equal(t, map[string]refusals{"bot": {0, 20, 1}}, r.refusalsByAgent())
	})
}
