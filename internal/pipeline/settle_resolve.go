package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
)

// Resolution is an operator's decision on an action.
type Resolution struct {
	// Call is the record of the call that the operator looked at. The decision is refused if the action
	// was sent again after that call.
	Call *audit.Call
	// Outcome is done or not_run. Force is as for idempotency.Actions.Resolve.
	Outcome call.Outcome
	Force   bool
	// Result stands for a done action's lost answer. It may be nil.
	Result jsontext.Value
	// Operator and Reason go in the audit log as they are.
	Operator, Reason string
}

// Command names the decision in the audit log.
func (r Resolution) Command() string {
	if r.Force {
		return "resolve " + string(r.Outcome) + " by force"
	}
	return "resolve " + string(r.Outcome)
}

// Resolve carries out and audits an operator's decision, and settles what the action held. A refusal
// wraps idempotency.ErrCannotResolve or ErrBadResult, and is left to the caller to audit.
func (p *Pipeline) Resolve(ctx context.Context, action idempotency.Action, decided Resolution) error {
	seen, s := decided.Call, p.settler()
	// The action is stored only if it is still as it was found, so it cannot be sent after this check.
	if action.SentAfter(seen.CallID, seen.Follows) {
		return fmt.Errorf("%w %s: its action was sent again after it, as %s; look at the tool again, and resolve that call",
			idempotency.ErrCannotResolve, seen.CallID, action.SentBy)
	}
	r := resolution{outcome: decided.Outcome, force: decided.Force}
	entry := audit.Operation{Operator: decided.Operator, Command: decided.Command(), Target: seen.CallID, Reason: decided.Reason}
	if decided.Result != nil {
		asked := &call.Call{Upstream: seen.Upstream, Tool: seen.Tool, Path: seen.Path}
		if kept := receiptOf(action).Call; kept != nil {
			asked = kept.call()
		}
		result, err := s.recoverResult(asked, decided.Result)
		if err != nil {
			return err
		}
		r.found, r.answer, r.redacted = result.response, result.response, result.redacted
		entry.ResolvedWith = r.redacted
	}
	return s.resolve(ctx, action, r, s.auditResolution(action, entry))
}

// resolution is what has been found out about an unknown action.
type resolution struct {
	outcome call.Outcome
	force   bool
	// found stands for the action's lost answer when its undo is filled in, and answer is kept for
	// its retries. Either may be nil.
	found, answer *call.Response
	// redacted is how a recovered answer is shown. It is nil for any other.
	redacted jsontext.Value
	// concludes is set if this is the end of work that the tool had accepted. The outcome may then be failed.
	concludes bool
}

func (s *settler) resolve(ctx context.Context, action idempotency.Action, r resolution, commit idempotency.Commit) error {
	stored := receiptOf(action)
	// Without this note, the journal would show the step as unknown again once its action has expired.
	notes := []store.Write{s.journal.NoteResolved(action.ID, r.outcome)}
	if r.redacted != nil {
		notes = append(notes, s.journal.NoteRecovered(action.ID, journal.Recovered{Call: action.SentBy, Result: r.redacted}))
	}
	if tool := stored.Call.tool(s.config); r.outcome == call.Done && tool != nil && tool.Undo != nil {
		undo := s.journal.NoteResolvedUndo(action.ID, s.undoOf(stored, tool, r.found, action.Diverted))
		if action.Outcome != call.Done {
			// The undo is stored even if the resolution then fails. That is safe, because only the undo
			// of a done action is ever sent. It does not replace one that was made from a late answer.
			undo.Blind = false
			commit = alongWith(commit, undo)
		} else if s.lacksUndo(ctx, action.ID) {
			notes = append(notes, undo)
		}
	}
	if entry := stored.Entry; entry != nil && r.outcome == call.Done {
		commit = s.withStep(commit, &approval.Step{Run: entry.Run, Key: action.Key, Action: action.ID, Window: action.Window.Microseconds()})
	}
	commit = s.stepKeeper().resolving(commit, action, stored.Step, r)
	var err error
	if r.concludes {
		err = s.actions.Conclude(ctx, action, r.outcome, r.answer, commit)
	} else {
		err = s.actions.Resolve(ctx, action, r.outcome, r.answer, r.force, commit)
	}
	if err != nil {
		return err
	}
	if err := s.journal.Commit(context.WithoutCancel(ctx), notes...); err != nil {
		s.log.Warn("a resolution is missing from the journal", "action", action.ID, "error", s.redactor.Text(err.Error()))
	}
	if r.outcome == call.Done {
		s.limits.Keep(stored.Taken.Charges, stored.Taken.Holder, stored.Taken.Holder+resent)
	}
	return nil
}

// lacksUndo reports whether it is known that no resolution has filled in an action's undo.
func (s *settler) lacksUndo(ctx context.Context, action string) bool {
	notes, err := s.journal.LiveNotes(ctx, action)
	return err == nil && (notes.Undo == nil || notes.Undo.Call == nil)
}

// finding returns the audit entry for an outcome that the gateway has found out by itself. by takes
// the operator's place.
func finding(action idempotency.Action, outcome call.Outcome, by, reason string) audit.Operation {
	return audit.Operation{Operator: by, Command: Resolution{Outcome: outcome}.Command(), Target: action.ID, Reason: reason}
}

// resolveByFinding is resolve for the gateway's own finding. If another decision comes first, the
// entry is in the audit log already, so a second one says that it was refused.
func (s *settler) resolveByFinding(ctx context.Context, action idempotency.Action, r resolution, entry audit.Operation) error {
	err := s.resolve(ctx, action, r, s.auditResolution(action, entry))
	if errors.Is(err, idempotency.ErrChanged) {
		entry.Refused = err.Error()
		_, auditErr := s.auditResolution(action, entry)(ctx)
		return cmp.Or(auditErr, err)
	}
	return err
}

// auditResolution returns the Commit of every resolution: by an operator, verify, a late answer or a task.
func (s *settler) auditResolution(action idempotency.Action, entry audit.Operation) idempotency.Commit {
	entry.Resolves = action.ID
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		// While the store is down the log would queue the writes, and apply them long after they were reported as failed.
		if err := s.audit.Err(); err != nil {
			return nil, err
		}
		return s.audit.Append(ctx, entry.Record(), with...)
	}
}
