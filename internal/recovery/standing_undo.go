package recovery

import (
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// OutcomeUndone is what lists show for an action that was done and has been taken back. No record has it.
const OutcomeUndone call.Outcome = "undone"

// byOperator begins journal.Notes.UndoneBy if an operator has vouched for the undo.
const byOperator = "operator "

// The values of UndoStatus.Undo.
const (
	// MarkPossible means that a rollback would send the action's undo.
	MarkPossible = "possible"
	MarkDone     = "done"
	// MarkFailed means that the last undo did not succeed. A rollback sends it again, and stops there if it fails.
	MarkFailed = "failed"
	// MarkUnknown means that the last undo is running or may have run. A rollback stops there until that is settled.
	MarkUnknown = "unknown"
)

// UndoStatus says whether an action has been taken back, or can be.
type UndoStatus struct {
	// Undo is one of the marks, or empty if there is nothing to undo or no way to do it.
	Undo string `json:"undo,omitempty"`
	// UndoCall is the call that took the action back, or that last tried to.
	UndoCall string `json:"undo_call,omitempty"`
	// UndoneBy is the operator who has said that they took the action back by hand.
	UndoneBy string `json:"undone_by,omitempty"`
}

// over returns OutcomeUndone in place of the outcome of an action that has been taken back.
func (u UndoStatus) over(outcome call.Outcome) call.Outcome {
	if outcome == call.Done && u.Undo == MarkDone {
		return OutcomeUndone
	}
	return outcome
}

// undoStatus marks a step as possible, failed or unknown only if it has sent its action. A step that was stopped
// as a duplicate leaves nothing for the rollback of its run.
func (s standing) undoStatus() UndoStatus {
	operator, byHand := strings.CutPrefix(s.UndoneBy, byOperator)
	switch {
	case s.now == call.NotRun, s.now == call.Failed:
		return UndoStatus{}
	case byHand:
		return UndoStatus{Undo: MarkDone, UndoneBy: operator}
	case s.UndoneBy != "":
		return UndoStatus{Undo: MarkDone, UndoCall: s.UndoneBy}
	case s.undoNow == call.Done:
		return UndoStatus{Undo: MarkDone, UndoCall: s.UndoTry.Call}
	case !s.sent, s.now != call.Done, s.Undo == nil, s.Undo.Call == nil:
		return UndoStatus{}
	case isOpen(s.undoNow):
		return UndoStatus{Undo: MarkUnknown, UndoCall: s.UndoTry.Call}
	case s.undoNow != "":
		return UndoStatus{Undo: MarkFailed, UndoCall: s.UndoTry.Call}
	default:
		return UndoStatus{Undo: MarkPossible}
	}
}
