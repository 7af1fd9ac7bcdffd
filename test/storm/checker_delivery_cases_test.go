package storm

import (
	"slices"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
)

// validRuns returns a history with no violation. Action l is done in one launch and replayed in the next, which
// fences the first. q and then r are delivered from the queue. The delivery of u ends unknown, and v waits behind
// it. s is sent once it is approved.
func validRuns() []event {
	queued := func(action, after string, at int64) event {
		return event{Type: called, Begin: at, End: at + 1, Action: action, Call: action + ".1", After: after, Outcome: call.Pending, Code: call.Queued, DeliveryID: action}
	}
	ran := func(action string, at int64) event {
		return event{Type: effected, End: at, Action: action, Call: action + ".1", Receipt: action}
	}
	replayed := func(action string) event {
		return event{Type: called, Begin: 60, End: 61, Action: action, Call: action + ".2", Outcome: call.Done, Receipt: action, Replayed: true}
	}
	return []event{
		ran("l", 2),
		{Type: called, Begin: 1, End: 3, Action: "l", Call: "l.1", Launch: "1", Outcome: call.Done, Receipt: "l"},
		{Type: called, Begin: 4, End: 5, Action: "l", Call: "l.3", Launch: "2", Outcome: call.Done, Receipt: "l", Replayed: true},
		{Type: called, Begin: 6, End: 7, Action: "l", Call: "l.4", Launch: "1", Outcome: call.NotRun, Code: call.Revoked},
		queued("q", "", 10), queued("r", "q", 12), ran("q", 20), ran("r", 21),
		queued("u", "", 10), queued("v", "u", 12),
		{Type: called, Begin: 30, End: 31, Action: "s", Call: "s.1", Outcome: call.NotRun, Code: call.ApprovalPending},
		{Type: approved, Begin: 32, End: 34, Action: "s"}, ran("s", 33),
		{Type: undelivered, Action: "u", Outcome: call.Unknown}, {Type: undelivered, DeliveryID: "v", Outcome: call.Pending},
		{Type: drained, End: 50},
		replayed("l"), replayed("q"), replayed("r"), replayed("s"), queued("v", "u", 60),
		{Type: called, Begin: 60, End: 61, Action: "u", Call: "u.2", Outcome: call.Unknown, Code: call.OutcomeUnknown},
		{Type: listed, Action: "u", Outcome: call.Unknown},
		{Type: audited, Call: "l.1"}, {Type: audited, Call: "q.1"}, {Type: audited, Call: "r.1"}, {Type: audited, Call: "s.1"},
		{Type: verified}, {Type: gauged},
	}
}

func TestCheckerPassesSoundRuns(t *testing.T) {
	got, violations := check(validRuns(), 0.5)
	if violations != nil || got.whileFenced != 1 || got.queued != 4 || got.sent != 1 || got.done != 4 || got.unknown != 1 {
		t.Errorf("violations %v, figures %+v", violations, got)
	}
}

func TestCheckerCatchesEachViolationInRuns(t *testing.T) {
	type change func([]event) []event
	edit := func(kind eventType, name string, do func(*event)) change {
		return func(events []event) []event {
			do(&events[slices.IndexFunc(events, func(e event) bool { return e.Type == kind && (e.Call == name || e.Action == name) })])
			return events
		}
	}
	runsAt := func(action string, at int64) change { return edit(effected, action, func(e *event) { e.End = at }) }
	runsAgain := func(action string) change {
		return func(events []event) []event {
			return append(events, event{Type: effected, End: 40, Action: action, Call: action + ".9"}, event{Type: audited, Call: action + ".9"})
		}
	}
	for _, test := range []struct {
		name   string
		change change
		want   []rule
	}{
		{"a new launch runs the write again", runsAgain("l"), []rule{secondEffect}},
		{"a delivery runs twice", runsAgain("r"), []rule{secondEffect}},
		{"an approved call runs twice", runsAgain("s"), []rule{secondEffect}},
		{"a fenced launch is answered", edit(called, "l.4", func(e *event) { e.Outcome, e.Code = call.Done, call.Duplicate }), []rule{afterFence}},
		{"a delivery stays open", edit(drained, "", func(e *event) { e.Error = "it is on its way" }), []rule{neverEnds}},
		{"a write overtakes", runsAt("r", 19), []rule{overtaken}},
		{"a queued write arrives only with its retry", runsAt("r", 60), []rule{lost}},
		{"an approved call arrives only with its retry", runsAt("s", 60), []rule{lost}},
		{"a call runs before its approval", runsAt("s", 31), []rule{unpaid}},
		{"an unknown delivery is not listed", edit(undelivered, "u", func(e *event) { *e = event{} }), []rule{lost, lost}},
		{"a write waits behind nothing", edit(called, "v.1", func(e *event) { e.After = "q" }), []rule{lost, unsettled}},
		{"a write is gone from the queue", edit(called, "v.1", func(e *event) { e.Action, e.DeliveryID = "w", "w" }), []rule{lost, unsettled}},
		{"not_run for a write that was delivered", edit(called, "q.1", func(e *event) { e.Outcome, e.Code = call.NotRun, call.Unavailable }), []rule{falseAnswer}},
		{"not_run after the decision", edit(called, "s.1", func(e *event) { e.Begin = 33 }), []rule{falseAnswer}},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, got := check(test.change(validRuns()), 0.5)
			if !slices.EqualFunc(got, test.want, func(v violation, want rule) bool { return v.rule == want }) {
				t.Errorf("got %v, want %q", got, test.want)
			}
		})
	}
}
