package storm

import (
	"slices"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
)

// validRecords returns a history with no violation. Action a has two calls, one of them during an outage. A probe
// has asked for its lock. The record of b's call died with its gateway.
func validRecords() []event {
	return []event{
		{Type: called, Begin: 1, End: 2, Call: "b.1", CallID: "b1", Gateway: "g1", Outcome: call.Done},
		{Type: faulted, Begin: 3, End: 4, Fault: killFault, Gateway: "g1"},
		{Type: called, Begin: 5, End: 6, Call: "a.1", CallID: "a1", Gateway: "g0", Outcome: call.Done},
		{Type: called, Begin: 11, End: 12, Call: "a.2", CallID: "a2", Gateway: "g1", Outcome: call.Done},
		{Type: away, Begin: 10, End: 20},
		{Type: moved},
		{Type: exported, Chain: "x", Seq: 1, Record: "intent a1", CallID: "a1", Action: "a"},
		{Type: exported, Chain: "x", Seq: 2, Record: "call a1", CallID: "a1", Action: "a"},
		{Type: exported, Chain: "x", Seq: 3, Record: "operator 1"},
		{Type: exported, Chain: "y", Seq: 1, Record: "call a2", CallID: "a2", Action: "a"},
		{Type: exported, Chain: "y", Seq: 2, Record: "call p1", CallID: "p1", Action: "probe1", Object: "a"},
		{Type: exported, Chain: "y", Seq: 3, Record: "call c1", CallID: "c1", Action: "aa"},
		{Type: searched, Action: "a", Found: []string{"p1", "a2", "a1"}},
	}
}

func TestCheckerPassesSoundRecords(t *testing.T) {
	if got, violations := checkRecords(validRecords(), true); violations != nil || got != (recordFigures{records: 6, found: 3, whileAway: 1}) {
		t.Errorf("violations %v, figures %+v", violations, got)
	}
}

func TestCheckerCatchesEachViolationInRecords(t *testing.T) {
	type change func([]event) []event
	edit := func(kind eventType, record string, do func(*event)) change {
		return func(events []event) []event {
			do(&events[slices.IndexFunc(events, func(e event) bool { return e.Type == kind && e.Record == record })])
			return events
		}
	}
	drop := func(kind eventType, record string) change { return edit(kind, record, func(e *event) { *e = event{} }) }
	add := func(e event) change { return func(events []event) []event { return append(events, e) } }
	find := func(calls ...string) change { return edit(searched, "", func(e *event) { e.Found = calls }) }
	for _, test := range []struct {
		name   string
		change change
		want   rule
	}{
		{"a line is repeated", add(event{Type: exported, Chain: "x", Seq: 3, Record: "operator 1"}), notOnce},
		{"a record is in two chains", add(event{Type: exported, Chain: "y", Seq: 4, Record: "operator 1"}), notOnce},
		{"a chain has a gap", drop(exported, "call a1"), notOnce},
		{"a chain lacks its start", drop(exported, "intent a1"), notOnce},
		{"a call of a gateway that lived is missing", drop(faulted, ""), notOnce},
		{"a backlog stays", edit(moved, "", func(e *event) { e.Error = "xlen is 2" }), notMoved},
		{"the backlog is not looked at", drop(moved, ""), notMoved},
		{"a search misses a call", find("a2", "a1"), wrongSearch},
		{"a search finds a longer value", find("c1", "p1", "a2", "a1"), wrongSearch},
		{"a search lists a call twice", find("p1", "a2", "a2", "a1"), wrongSearch},
		{"a search is incomplete", edit(searched, "", func(e *event) { e.Error = "PostgreSQL is away" }), wrongSearch},
		{"nothing is searched for", drop(searched, ""), wrongSearch},
		{"a call waits for PostgreSQL", edit(away, "", func(e *event) { e.End = 11 }), waitsForPostgres},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, got := checkRecords(test.change(validRecords()), true)
			wantOnlyRule(t, got, test.want)
		})
	}
}
