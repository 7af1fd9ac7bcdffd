package storm

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
)

// recordFigures are the totals of a history's export and searches.
type recordFigures struct {
	records, found int
	// whileAway counts the calls that were settled while PostgreSQL was down.
	whileAway int
}

// checkRecords finds the violations that concern the audit log as a whole. hasPostgres says whether it was to move there.
func checkRecords(events []event, hasPostgres bool) (recordFigures, []violation) {
	byType := map[eventType][]event{}
	for _, e := range events {
		byType[e.Type] = append(byType[e.Type], e)
	}
	var c checker
	c.checkExport(byType[exported])
	c.checkRecorded(byType[called], byType[faulted], byType[exported])
	figures := recordFigures{records: len(byType[exported]), found: c.checkSearches(byType[searched], byType[exported])}
	for _, outage := range byType[away] {
		figures.whileAway += c.checkOutage(outage, byType[called])
	}
	if ends := byType[moved]; len(ends) > 0 && ends[0].Error != "" {
		c.report(notMoved, "%s", ends[0].Error)
	} else if len(ends) == 0 && hasPostgres {
		c.report(notMoved, "nobody looked")
	}
	return figures, c.violations
}

// checkExport checks that each chain counts from 1 without a gap or a repeat, and that no record is in two places.
// Only an intent may be written again, by each gateway that finds its action open.
func (c *checker) checkExport(records []event) {
	last, seen := map[string]int{}, map[string]bool{}
	for _, r := range records {
		if r.Seq != last[r.Chain]+1 {
			c.report(notOnce, "record %d of %s follows %d", r.Seq, r.Chain, last[r.Chain])
		}
		if seen[r.Record] && !strings.HasPrefix(r.Record, string(audit.TypeIntent)) {
			c.report(notOnce, "%s is there twice", r.Record)
		}
		last[r.Chain], seen[r.Record] = r.Seq, true
	}
}

// checkRecorded checks that each call which was told done is in the export. A gateway answers even if the store
// has not taken the record yet, so this leaves out the calls of a process that was killed later.
func (c *checker) checkRecorded(calls, faults, records []event) {
	lastKill, recorded := map[string]int64{}, map[string]bool{}
	for _, f := range faults {
		if f.Fault == killFault {
			lastKill[f.Gateway] = f.End
		}
	}
	for _, r := range records {
		recorded[r.CallID] = true
	}
	for _, e := range calls {
		if e.Outcome == call.Done && e.CallID != "" && e.Begin > lastKill[e.Gateway] && !recorded[e.CallID] {
			c.report(notOnce, "%s is missing", e.Call)
		}
	}
}

// checkSearches compares each search for an action's name with the exported calls that have it in their arguments.
// It returns how many calls were found.
func (c *checker) checkSearches(searches, records []event) (found int) {
	if len(searches) == 0 {
		c.report(wrongSearch, "none was made")
	}
	for _, search := range searches {
		var want []string
		for _, r := range records {
			if r.Action == search.Action || r.Object == search.Action {
				want = append(want, r.CallID)
			}
		}
		slices.Sort(want)
		want, got := slices.Compact(want), slices.Sorted(slices.Values(search.Found))
		if search.Error != "" || !slices.Equal(got, want) {
			c.report(wrongSearch, "%s gave %v, not %v %s", search.Action, got, want, search.Error)
		}
		found += len(got)
	}
	return found
}

// checkOutage returns how many calls were sent or replayed within an outage of PostgreSQL, and wants some. Refusals
// prove nothing here, because a fault of Redis may overlap with it.
func (c *checker) checkOutage(outage event, calls []event) (settled int) {
	for _, e := range calls {
		if e.Begin >= outage.Begin && e.End <= outage.End && (e.Outcome == call.Done || e.Outcome == call.Unknown) {
			settled++
		}
	}
	if settled == 0 {
		c.report(waitsForPostgres, "none was settled from %d to %d µs", outage.Begin, outage.End)
	}
	return settled
}
