package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// ErrNoSteps means that a scope holds no calls.
var ErrNoSteps = errors.New("no calls are on record for it")

// ErrNoSuchStep means that a step to skip is not among those to take back.
var ErrNoSuchStep = errors.New("nothing was changed, because there is no such write to skip")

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
)

// Progress is one line of a rollback's report.
type Progress struct {
	ID       string    `json:"id"` // of the action
	State    UndoState `json:"state"`
	Upstream string    `json:"upstream"`
	Tool     string    `json:"tool"`
	Method   string    `json:"method"`
	Path     string    `json:"path"`
	// Undo is the undo's request or tool, redacted, and UndoCall the call that sent it.
	Undo     string `json:"undo,omitempty"`
	UndoCall string `json:"undo_call,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

// Rollback says what to take back.
type Rollback struct {
	Scope
	DryRun bool
	// Skip lists actions that the operator has dealt with by hand.
	Skip             []string
	Operator, Reason string
}

// Rollback revokes the scope's run or agent, waits for its running writes, and
// undoes its steps, newest first. It reports each step that changed something, and
// may be run again after any failure. A dry run changes nothing.
func (rs *Runs) Rollback(ctx context.Context, r Rollback, report func(Progress)) error {
	r.sentWrites = true
	steps, err := rs.plan(ctx, r)
	if err == nil && !r.DryRun {
		steps, err = rs.fence(ctx, r)
	}
	if err != nil {
		return err
	}
	stopped := false
	for _, step := range slices.Backward(steps) {
		if step.Now == call.NotRun || step.Now == call.Failed {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		progress, err := rs.takeBack(context.WithoutCancel(ctx), r, step, stopped)
		if err != nil {
			return err
		}
		stopped = stopped || progress.State == UndoFailed || progress.State == UndoUnknown
		report(progress)
	}
	return nil
}

// plan returns the steps as they stand. It fails if the scope, or a step to skip, does not exist.
func (rs *Runs) plan(ctx context.Context, r Rollback) ([]*Step, error) {
	steps, err := rs.Steps(ctx, r.Scope)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		if found, err := rs.isRun(ctx, r.Scope); !found {
			return nil, cmp.Or(err, ErrNoSteps)
		}
	}
	// If a misspelt id were ignored, a step that the operator has undone by hand would be undone again.
	for _, id := range r.Skip {
		if !slices.ContainsFunc(steps, func(s *Step) bool { return s.Action == id }) {
			return nil, fmt.Errorf("%w: %q; a dry run lists their ids", ErrNoSuchStep, rs.Redactor.Short(id))
		}
	}
	return steps, nil
}

// fence revokes the run or the agent, so that it makes no more calls, and returns its steps once
// none is running.
func (rs *Runs) fence(ctx context.Context, r Rollback) ([]*Step, error) {
	revocation := authz.Revocation{Kind: "run", Name: r.Run, Operator: r.Operator, Reason: "rolled back. " + r.Reason, Time: time.Now().UTC()}
	if r.Run == "" {
		revocation.Kind, revocation.Name = "agent", r.Agent
	}
	if err := rs.Revocations.Revoke(ctx, revocation); err != nil {
		return nil, err
	}
	for {
		running, err := rs.runningCalls(ctx, r.Scope)
		if err != nil {
			return nil, err
		}
		if len(running) == 0 {
			return rs.Steps(ctx, r.Scope)
		}
		select { // a running call ends at the latest with its time-out, or with its gateway's lease
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// takeBack undoes one step if it can. stopped is set once a newer step's undo has failed.
func (rs *Runs) takeBack(ctx context.Context, r Rollback, step *Step, stopped bool) (Progress, error) {
	progress := Progress{ID: step.Action, State: Irreversible, Upstream: step.Upstream, Tool: step.Tool, Method: step.Method, Path: step.Path}
	if step.Undo != nil && step.Undo.Call != nil {
		progress.Undo = rs.Redactor.Short(describeSide(step.Undo.Call))
	}
	switch {
	case step.UndoneBy != "":
		progress.State, progress.Detail = Undone, "earlier, by "+step.UndoneBy
	case slices.Contains(r.Skip, step.Action):
		progress.State, progress.Detail = Undone, "by hand, says "+r.Operator
		if !r.DryRun {
			return progress, rs.noteUndone(ctx, step, "operator "+r.Operator)
		}
	case step.Now != call.Done:
		progress.Detail = "its outcome is " + string(step.Now) + "; resolve it and roll back again, or deal with it by hand and skip it (--skip)"
	case step.Undo == nil:
		progress.Detail = "its tool had no undo"
	case step.Undo.Call == nil:
		progress.Detail = step.Undo.Impossible
	case r.DryRun:
		progress.State = WouldUndo
	case stopped:
		progress.State = NotReached
	default:
		return rs.undo(ctx, r, step, progress)
	}
	return progress, nil
}

func describeSide(side *call.Side) string {
	if side.Tool != "" {
		return side.Tool
	}
	return side.Method + " " + side.Path
}

func (rs *Runs) undo(ctx context.Context, r Rollback, step *Step, progress Progress) (Progress, error) {
	answer, callID := rs.SendUndo(ctx, *step.Undo, step.Action, r.Run)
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

// noteUndone records that a step is undone. It also forgets the action, so that the same call is
// sent again rather than replayed.
func (rs *Runs) noteUndone(ctx context.Context, step *Step, by string) error {
	if err := rs.Actions.Forget(ctx, step.ActionKey, step.Action); err != nil {
		return err
	}
	return rs.Journal.Commit(ctx, rs.Journal.NoteUndone(step.Action, by))
}
