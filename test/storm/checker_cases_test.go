package storm

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/call"
)

// validHistory returns a history with no violation. Action a is done, and is refused while its
// agent is revoked. Action b is unknown. Action c is done after a first call that did not run.
// Action u is given up, and has given back its holds.
func validHistory() []event {
	needs := func(action string) []hold { return []hold{{charge, "bot"}, {lock, action}, {approval, action}} }
	taken := func(kind holdKind, of string, count int) event {
		return event{Type: held, Hold: hold{kind, of}, Count: count}
	}
	return []event{
		{Type: effected, End: 11, Action: "a", Call: "a.1", Receipt: "r1"},
		{Type: called, Begin: 10, End: 12, Action: "a", Call: "a.1", Agent: "bot", Outcome: call.Done, Receipt: "r1"},
		{Type: called, Begin: 21, End: 22, Action: "a", Call: "a.2", Agent: "bot", Outcome: call.NotRun, Code: call.Revoked},
		{Type: called, Begin: 23, End: 24, Action: "c", Call: "c.1", Agent: "bot", Outcome: call.NotRun, Code: call.Unavailable, Needs: needs("c")},
		{Type: revoked, Begin: 20, End: 30, Agent: "bot"},
		{Type: effected, End: 31, Action: "c", Call: "c.2", Receipt: "r2"},
		{Type: called, Begin: 29, End: 32, Action: "c", Call: "c.2", Agent: "bot", Outcome: call.Done, Receipt: "r2"},
		{Type: effected, End: 41, Action: "b", Call: "b.1", Receipt: "r3"},
		{Type: faulted, Begin: 41, End: 42, Fault: "kill"},
		{Type: called, Begin: 40, End: 42, Action: "b", Call: "b.1", Agent: "bot", Error: "EOF", Needs: needs("b")},
		{Type: called, Begin: 50, End: 51, Action: "b", Call: "b.2", Agent: "bot", Outcome: call.Unknown, Code: call.OutcomeUnknown},
		{Type: called, Begin: 52, End: 53, Action: "a", Call: "a.3", Agent: "bot", Outcome: call.Done, Receipt: "r1", Replayed: true},
		{Type: called, Begin: 54, End: 55, Action: "c", Call: "c.3", Agent: "bot", Outcome: call.Done, Code: call.Duplicate},
		{Type: listed, Action: "b", Outcome: call.Unknown},
		{Type: audited, Call: "a.1"}, {Type: audited, Call: "b.1"}, {Type: audited, Call: "c.2"},
		{Type: verified},
		{Type: called, Begin: 56, End: 57, Action: "u", Call: "u.1", Upstream: unreachable.name, Outcome: call.NotRun, Needs: needs("u")},
		taken(charge, "bot", 2), taken(lock, "c", 0), taken(lock, "b", 1), taken(lock, "u", 0),
		taken(approval, "c", 1), taken(approval, "b", 1), taken(approval, "u", 0),
		{Type: gauged, Gateway: "g0"},
	}
}

func TestCheckerPassesASoundHistory(t *testing.T) {
	got, violations := check(validHistory(), 0.34)
	want := figures{actions: 3, calls: 9, givenUp: 1, holds: 9, done: 2, unknown: 1, unknownRan: 1, whileRevoked: 2, faults: map[string]int{"kill": 1}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(figures{})); diff != "" || violations != nil {
		t.Errorf("violations %v, figures (-want +got):\n%s", violations, diff)
	}
}

func TestCheckerCatchesEachViolation(t *testing.T) {
	type change func([]event) []event
	edit := func(kind eventType, name string, do func(*event)) change {
		return func(events []event) []event {
			do(&events[slices.IndexFunc(events, func(e event) bool { return e.Type == kind && e.Call == name })])
			return events
		}
	}
	drop := func(kind eventType, name string) change { return edit(kind, name, func(e *event) { *e = event{} }) }
	add := func(more ...event) change { return func(events []event) []event { return append(events, more...) } }
	tell := func(name string, outcome call.Outcome, code call.Code) change {
		return edit(called, name, func(e *event) { e.Outcome, e.Code = outcome, code })
	}
	take := func(kind holdKind, of string, count int) change {
		return add(event{Type: held, Hold: hold{kind, of}, Count: count})
	}
	for _, test := range []struct {
		name   string
		change change
		want   rule
	}{
		{"a retry runs", add(event{Type: effected, End: 51, Action: "b", Call: "b.2"}, event{Type: audited, Call: "b.2"}), secondEffect},
		{"one call runs twice", add(event{Type: effected, End: 43, Action: "b", Call: "b.1"}), secondEffect},
		{"success without an effect", drop(effected, "a.1"), falseAnswer},
		{"success before the effect", edit(effected, "a.1", func(e *event) { e.End = 13 }), falseAnswer},
		{"success without the tool's answer", edit(called, "a.1", func(e *event) { e.Receipt = "" }), falseAnswer},
		{"replay of another's answer", edit(called, "a.3", func(e *event) { e.Receipt = "r2" }), falseAnswer},
		{"notice with another's answer", edit(called, "c.3", func(e *event) { e.Receipt = "r1" }), falseAnswer},
		{"replay not marked", edit(called, "a.3", func(e *event) { e.Replayed = false }), falseAnswer},
		{"not_run for the call that ran", tell("b.1", call.NotRun, call.Unavailable), falseAnswer},
		{"failed", tell("b.1", call.Failed, ""), falseAnswer},
		{"no audit record", drop(audited, "b.1"), notAudited},
		{"only a twin's audit record", edit(audited, "b.1", func(e *event) { e.Call = "b.2" }), notAudited},
		{"verify fails", edit(verified, "", func(e *event) { e.Error = "a record is missing" }), brokenAudit},
		{"verify never ran", drop(verified, ""), brokenAudit},
		{"sent while revoked", edit(revoked, "", func(e *event) { e.End = 32 }), afterRevocation},
		{"answered while revoked", tell("a.2", call.Done, call.Duplicate), afterRevocation},
		{"unknown and not listed", drop(listed, ""), unsettled},
		{"left pending", edit(listed, "", func(e *event) { e.Outcome = call.Pending }), unsettled},
		{"done and still listed", add(event{Type: listed, Action: "a", Outcome: call.Unknown}), unsettled},
		{"refused to the end", add(event{Type: called, Action: "d", Outcome: call.NotRun, Code: call.Unavailable}), unsettled},
		{"given up and left pending", add(event{Type: listed, Action: "v", Outcome: call.Pending}, event{Type: called, Action: "v", Upstream: unreachable.name}), unsettled},
		{"a charge is left", take(charge, "bot", 3), leftHeld},
		{"a lock is left", take(lock, "u", 1), leftHeld},
		{"an approval is left", take(approval, "u", 1), leftHeld},
		{"one action uses two approvals", take(approval, "c", 2), leftHeld},
		{"a hold is not looked at", drop(held, ""), leftHeld},
		{"a charge is given back wrongly", take(charge, "bot", 1), unpaid},
		{"an unknown action's approval is given back", take(approval, "b", 0), unpaid},
		{"a loss is reported", edit(gauged, "", func(e *event) { e.Count = 1 }), falseAlarm},
		{"the gauge cannot be read", edit(gauged, "", func(e *event) { e.Error = "its metrics do not say" }), falseAlarm},
		{"the gauge is not read", drop(gauged, ""), falseAlarm},
	} {
		t.Run(test.name, func(t *testing.T) { wantOnly(t, test.change(validHistory()), 0.5, test.want) })
	}
	t.Run("too many unknown", func(t *testing.T) { wantOnly(t, validHistory(), 0.33, tooManyUnknown) })
	t.Run("nothing happened", func(t *testing.T) { wantOnly(t, []event{{Type: verified}, {Type: gauged}}, 0.5, tooManyUnknown) })
}

func wantOnly(t *testing.T, events []event, unknownBelow float64, want rule) {
	t.Helper()
	_, got := check(events, unknownBelow)
	wantOnlyRule(t, got, want)
}

func wantOnlyRule(t *testing.T, got []violation, want rule) {
	t.Helper()
	if len(got) == 0 || slices.ContainsFunc(got, func(v violation) bool { return v.rule != want }) {
		t.Errorf("got %v, want only %q", got, want)
	}
}
