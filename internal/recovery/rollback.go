package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/redact"
)

// ErrNoSuchStep means that a step to skip is not among those to take back.
var ErrNoSuchStep = errors.New("nothing was undone, because there is no such write to skip")

// UndoState says what a rollback made of a step.
type UndoState string

// The states of a step in a rollback.
const (
	// Undone also covers a step that an earlier rollback undid.
	Undone    UndoState = "undone"
	WouldUndo UndoState = "would_undo"
	// Irreversible is a step that has no undo, or whose own outcome is not known.
	Irreversible UndoState = "irreversible"
	// UndoFailed and UndoUnknown stop the rollback, and leave older steps NotReached.
	UndoFailed  UndoState = "undo_failed"
	UndoUnknown UndoState = "undo_unknown"
	NotReached  UndoState = "not_reached"
	// Unrecorded is no step. It says that there may be writes which are no longer on record.
	Unrecorded UndoState = "unrecorded"
	// CutShort is no step. It is the last line of a rollback that an error has ended, and gives that error.
	CutShort UndoState = "cut_short"
	// Withdrawn and WouldWithdraw are no steps either, but open requests for approval. They leave
	// nothing to undo.
	Withdrawn     UndoState = "withdrawn"
	WouldWithdraw UndoState = "would_withdraw"
	// Cancelled and WouldCancel are deliveries that the gateway had yet to send. They too leave nothing to undo.
	Cancelled   UndoState = "cancelled"
	WouldCancel UndoState = "would_cancel"
)

// Progress is one line of a rollback's report.
type Progress struct {
	ID       string    `json:"id"` // of the action, the request for approval or the delivery
	State    UndoState `json:"state"`
	Upstream string    `json:"upstream"`
	Tool     string    `json:"tool"`
	Method   string    `json:"method"`
	Path     string    `json:"path"`
	// Undo is the undo's request or tool, redacted, and UndoCall the call that sent it.
	Undo     string `json:"undo,omitempty"`
	UndoCall string `json:"undo_call,omitempty"`
	// Earlier is set if the step had been undone before this rollback began.
	Earlier bool   `json:"earlier,omitzero"`
	Detail  string `json:"detail,omitempty"`
	// Summary is a line about the call's arguments, which tells it from similar calls.
	Summary string `json:"summary,omitempty"`
}

// Rollback says what to take back.
type Rollback struct {
	Scope
	DryRun bool
	// Skip lists actions that the operator has dealt with by hand.
	Skip             []string
	Operator, Reason string
	// Plan, if set, is PlanOf a dry run. If the writes to undo are others by the time that the scope
	// is revoked, none is undone.
	Plan string
	// BeforeUndo, if set, is called just before each undo is sent.
	BeforeUndo func()
}

// Rollback revokes the scope's run or agent, withdraws its open requests for approval, cancels its
// deliveries, waits for its running writes, and undoes its steps, newest first. It reports each of those
// requests and deliveries, then each step that changed something, and last whether any may be missing.
// It may be run again after any failure. A dry run changes nothing.
func (rs *Runs) Rollback(ctx context.Context, r Rollback, report func(Progress)) error {
	notes := newRollbackNotes(rs, r)
	h, err := rs.plan(ctx, r, notes, report)
	if err == nil {
		err = rs.takeAllBack(ctx, r, h, notes, report)
	}
	return cmp.Or(err, notes.end(context.WithoutCancel(ctx), err))
}

// takeAllBack undoes the steps of a history, newest first.
func (rs *Runs) takeAllBack(ctx context.Context, r Rollback, h history, notes *rollbackNotes, report func(Progress)) error {
	slices.Reverse(h.steps)
	stopped := false
	for steps := range slices.Chunk(h.steps, rs.recordsAtOnce()) {
		page, err := bringUpToDate(ctx, rs, steps)
		if err == nil && !r.DryRun {
			err = addEntries(ctx, rs.Journal, where(page, r.needsEntries))
		}
		if err == nil {
			err = notes.addRunsOf(ctx, page)
		}
		if err != nil {
			return err
		}
		records, _ := rs.records(ctx, steps) // they are only for the summaries, and an undo needs none
		for _, step := range page {
			if !step.needsUndo() {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			progress, err := rs.takeBack(context.WithoutCancel(ctx), r, step, stopped)
			if err != nil {
				return err
			}
			if record, found := records[step.id]; found {
				progress.Summary = redact.Summary(record.Args, record.Query)
			}
			stopped = stopped || progress.State == UndoFailed || progress.State == UndoUnknown
			notes.count(step.id, progress)
			report(progress)
		}
	}
	if h.missing != "" {
		progress := Progress{State: Unrecorded, Detail: "there may be more writes, because " + h.missing}
		notes.count("", progress)
		report(progress)
	}
	return nil
}

// needsEntries reports whether the rollback may note a step as undone, or has to find out its run.
func (r Rollback) needsEntries(s *standing) bool {
	return s.Undo != nil || slices.Contains(r.Skip, s.action) || r.Run == ""
}

// takeBack undoes one step if it can. stopped is set once a newer step's undo has failed.
func (rs *Runs) takeBack(ctx context.Context, r Rollback, step standing, stopped bool) (Progress, error) {
	progress := Progress{ID: step.action, State: Irreversible, Upstream: step.upstream, Tool: step.tool, Method: step.method, Path: step.path}
	if step.Undo != nil && step.Undo.Call != nil {
		progress.Undo = rs.Redactor.Path(describeSide(step.Undo.Call))
	}
	switch undo := step.undoStatus(); {
	case undo.Undo == MarkDone:
		progress.State, progress.Earlier, progress.UndoCall = Undone, true, undo.UndoCall
		progress.Detail = "earlier, by " + cmp.Or(step.UndoneBy, undo.UndoCall)
		if step.UndoneBy == "" && !r.DryRun { // its undo was settled as done after the last rollback had ended
			return progress, rs.noteUndone(ctx, step, undo.UndoCall)
		}
	case slices.Contains(r.Skip, step.action):
		progress.State, progress.Detail = Undone, "by hand, says "+r.Operator
		if !r.DryRun {
			if err := r.auditStep(ctx, rs.Audit, step, "undone by hand"); err != nil {
				return progress, err
			}
			return progress, rs.noteUndone(ctx, step, byOperator+r.Operator)
		}
	case step.now != call.Done:
		progress.Detail = "its outcome is " + string(step.now) + "; resolve " + step.id + " and roll back again, or deal with it by hand and skip it"
	case step.Undo == nil:
		progress.Detail = "its tool had no undo"
	case step.Undo.Call == nil:
		progress.Detail = step.Undo.Impossible
	case stopped:
		progress.State = NotReached
	case r.DryRun && undo.Undo == MarkUnknown:
		progress.State, progress.UndoCall = UndoUnknown, undo.UndoCall
		progress.Detail = "its undo may or may not have run, so a rollback will stop here; look at the tool, and resolve " + undo.UndoCall
	case r.DryRun && undo.Undo == MarkFailed:
		progress.State, progress.UndoCall = WouldUndo, undo.UndoCall
		progress.Detail = "its last undo failed, and a rollback will stop here if that happens again; see " + undo.UndoCall
	case r.DryRun:
		progress.State = WouldUndo
	default:
		return rs.undo(ctx, r, step, progress)
	}
	return progress, nil
}

func describeSide(side *call.Side) string {
	what := cmp.Or(side.Tool, side.Method+" "+side.Path)
	if side.From != "" {
		what += " at " + side.Upstream
	}
	return what
}

func (rs *Runs) undo(ctx context.Context, r Rollback, step standing, progress Progress) (Progress, error) {
	if r.Run == "" { // the record of this rollback names no run, so no case file would say who asked
		if err := r.auditStep(ctx, rs.Audit, step, "undo"); err != nil {
			return progress, err
		}
	}
	if r.BeforeUndo != nil {
		r.BeforeUndo()
	}
	answer, callID := rs.SendUndo(ctx, *step.Undo, step.action, r.Run)
	progress.UndoCall = callID
	switch answer.Outcome {
	case call.Done:
		progress.State = Undone
		return progress, rs.noteUndone(ctx, step, callID)
	case call.Unknown:
		progress.State, progress.Detail = UndoUnknown, "look at the tool, resolve "+callID+", and roll back again"
	case call.Pending:
		progress.State, progress.Detail = UndoUnknown, "it is still running, or its gateway has just died; roll back again in a moment"
	default:
		progress.State, progress.Detail = UndoFailed, pipeline.Explain(answer)+"; see "+callID
	}
	return progress, nil
}

// auditStep records what a rollback's operator does with one step.
func (r Rollback) auditStep(ctx context.Context, log *audit.Log, step standing, command string) error {
	_, err := log.Append(ctx, audit.Operation{Operator: r.Operator, Command: command, Target: step.action, Reason: r.Reason}.Record())
	return err
}
