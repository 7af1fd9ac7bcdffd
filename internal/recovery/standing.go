package recovery

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// A call's record says what its agent was told, and never changes. This file works out what has become of
// the call since, for every list, journal, report and rollback. It asks these sources, and the first that knows decides:
//
//  1. the call's delivery, if that has ended;
//  2. the action's own record, which expires with its window;
//  3. the journal's notes, which last as long as the audit log;
//  4. the record of the action's first call, whose success also overrules a note;
//  5. the records of resolutions, in case a gateway died before it had stored the note of one.

// Standing is what has become of a recorded call.
type Standing struct {
	// Outcome is that of the call's action now, or OutcomeUndone. A call that is known not to have run keeps its own.
	Outcome call.Outcome
	UndoStatus
	// Delivery is set if the call was left for the gateway to send, or is the gateway's sending of such a call.
	Delivery *delivery.Delivery
}

// Standings returns the standing of each of some calls, in a few round trips for each 128 of them. After an
// error it still returns one for each, which has what could be found out.
func Standings(ctx context.Context, rs *Runs, records []audit.Record) (all []Standing, failure error) {
	for some := range slices.Chunk(records, pageSize) {
		steps := make([]*step, len(some))
		for i, r := range some {
			steps[i] = newStep(r, journal.Entry{})
		}
		page, err := bringUpToDate(ctx, rs, steps)
		failure = cmp.Or(failure, err)
		for _, s := range page {
			undo := s.undoStatus()
			all = append(all, Standing{Outcome: undo.over(s.now), UndoStatus: undo, Delivery: s.kept})
		}
	}
	return all, failure
}

// MayStandAs reports false only if a call cannot have come to an outcome. It lets a list skip most calls unasked.
func MayStandAs(r *audit.Call, outcome call.Outcome) bool {
	mayBeDone := r.Action != "" && (r.Outcome == call.Done || r.Attempts > 0)
	return r.Outcome == outcome || r.Action != "" && isOpen(r.Outcome) || leftToGateway(r.Decision) ||
		mayBeDone && (outcome == call.Done || outcome == OutcomeUndone)
}

func isOpen(o call.Outcome) bool { return o == call.Unknown || o == call.Pending }

// leftToGateway reports whether a call may have ended with its sending left to the gateway.
func leftToGateway(decision string) bool {
	return decision == string(call.Queued) || decision == string(call.ApprovalPending)
}

// standing is a step with what has happened to its action since its call was recorded.
type standing struct {
	*step
	now call.Outcome
	journal.Notes
	// undoNow is the present outcome of Notes.UndoTry.
	undoNow call.Outcome
	kept    *delivery.Delivery
	// entries are set only by addEntries.
	entries []journal.Entry

	// of is the step's action. A call that was held for approval has that of its delivery.
	of idempotency.Ref
	// unsure is set for as long as now is an open outcome that no source has confirmed.
	unsure bool
}

// needsUndo reports whether a rollback has anything to say about a write. It has not about one that did not
// run, nor about a model call, a trace upload or a sign-in, unless the config gives it an undo.
func (s standing) needsUndo() bool {
	return s.now != call.NotRun && s.now != call.Failed && (s.kind == "" || s.Undo != nil)
}

// bringUpToDate returns how a page of steps stands now. After an error the page has what could be found out.
func bringUpToDate(ctx context.Context, rs *Runs, steps []*step) ([]standing, error) {
	page, err := outcomesOf(ctx, rs, steps)
	if err != nil {
		return page, err
	}
	tried := where(page, func(s *standing) bool { return s.UndoneBy == "" && s.UndoTry.Call != "" })
	tries := make([]*step, len(tried))
	for i, s := range tried {
		try := s.UndoTry
		tries[i] = &step{facts: facts{id: try.Call, action: try.Action, actionKey: try.ActionKey, outcome: try.Outcome}}
	}
	undos, err := outcomesOf(ctx, rs, tries)
	for i, s := range tried {
		s.undoNow = undos[i].now
	}
	return page, err
}

// outcomesOf is bringUpToDate without the undos.
func outcomesOf(ctx context.Context, rs *Runs, steps []*step) ([]standing, error) {
	page := make([]standing, len(steps))
	for i, s := range steps {
		page[i] = standing{step: s, now: s.outcome, of: s.ref(), unsure: s.open() && s.action != ""}
	}
	// The actions are read before their notes, so that one which has just ended has its undo.
	for _, ask := range []func(context.Context, *Runs, []standing) error{askDeliveries, askActions, askNotes, askFirstCalls, askResolutions} {
		if err := ask(ctx, rs, page); err != nil {
			return page, err
		}
	}
	return page, nil
}

func where(page []standing, wanted func(*standing) bool) (found []*standing) {
	for i := range page {
		if wanted(&page[i]) {
			found = append(found, &page[i])
		}
	}
	return found
}

func each[T any](some []*standing, part func(*standing) T) []T {
	parts := make([]T, len(some))
	for i, s := range some {
		parts[i] = part(s)
	}
	return parts
}
