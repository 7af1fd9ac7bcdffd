package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
)

// settler does what follows from an action's outcome: it enters the action in its run, prepares
// its undo, hands it on if it is unknown, and gives back what it spent if it did not run.
type settler struct {
	config        *config.Config
	redactor      *redact.Redactor
	log           *slog.Logger
	audit         *audit.Log
	actions       *idempotency.Actions
	journal       *journal.Journal
	limits        *limit.Limits
	locks         *lock.Locks
	approvals     *approval.Approvals
	notifier      *notify.Notifier
	verifications *jobs.Queue[Verification]
}

func (p *Pipeline) settler() *settler {
	return &settler{p.Config, p.Redactor, p.Log, p.Audit, p.Actions, p.Journal, p.Limits, p.Locks, p.Approvals, p.Notifier, p.Verifications}
}

// Intent is what idempotency.Options.Intent needs. It audits an action whose gateway has not
// reported back, and does for it what that gateway would have done.
func (p *Pipeline) Intent(action idempotency.Action) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		record, err := IntentRecord(action)
		if err = cmp.Or(err, p.Audit.Err()); err != nil {
			return nil, err
		}
		s, stored := p.settler(), receiptOf(action)
		with = append(with, s.enter(stored.Entry, record.Call)...)
		if action.Outcome == call.Unknown && action.Listed {
			with = append(with, s.escalate(record.Call, stored.Call.tool(p.Config), action.Diverted, false)...)
		}
		return p.Audit.Append(ctx, record, with...)
	}
}

// Resolve gives an unknown action its outcome, as idempotency.Actions.Resolve does, and settles
// what it held.
func (p *Pipeline) Resolve(ctx context.Context, action idempotency.Action, outcome call.Outcome, force bool, commit idempotency.Commit) error {
	return p.settler().resolve(ctx, action, resolution{outcome: outcome, force: force}, commit)
}

// resolution is what has been found out about an unknown action.
type resolution struct {
	outcome call.Outcome
	force   bool
	// found stands for the action's lost answer when its undo is filled in. It may be nil.
	found *call.Response
	// concludes is set if this is the end of work that the tool had accepted. The outcome may then be failed.
	concludes bool
}

func (s *settler) resolve(ctx context.Context, action idempotency.Action, r resolution, commit idempotency.Commit) error {
	stored := receiptOf(action)
	if tool := stored.Call.tool(s.config); r.outcome == call.Done && tool != nil && tool.Undo != nil {
		// The undo is stored even if the resolution then fails. That is safe, because only the undo
		// of a done action is ever sent. It does not replace one that was made from a late answer.
		undo := s.journal.NoteUndo(action.ID, s.undoOf(stored.Call, tool, r.found, action.Diverted))
		undo.Blind = false
		commit = alongWith(commit, undo)
	}
	if entry := stored.Entry; entry != nil && r.outcome == call.Done {
		commit = s.withStep(commit, &approval.Step{Run: entry.Run, Key: action.Key, Action: action.ID, Window: action.Window.Microseconds()})
	}
	var err error
	if r.concludes {
		err = s.actions.Conclude(ctx, action, r.outcome, commit)
	} else {
		err = s.actions.Resolve(ctx, action, r.outcome, r.force, commit)
	}
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	// Without this note, the journal would show the step as unknown again once its action has expired.
	if err := s.journal.Commit(ctx, s.journal.NoteResolved(action.ID, r.outcome)); err != nil {
		s.log.Warn("a resolution is missing from the journal", "action", action.ID, "error", s.redactor.Text(err.Error()))
	}
	if r.outcome == call.Done {
		s.limits.Keep(stored.Taken.Charges, stored.Taken.Holder, stored.Taken.Holder+resent)
	}
	return nil
}

// resolveByAnswer is resolve for the gateway's own finding. The audit log names by as the
// operator, and the call whose answer showed the outcome.
func (s *settler) resolveByAnswer(ctx context.Context, action idempotency.Action, r resolution, by, callID string) error {
	return s.resolve(ctx, action, r, s.ownResolution(action, r.outcome, by, "by the answer to "+callID))
}

// ownResolution returns the Commit that audits an outcome which the gateway has found out by itself.
func (s *settler) ownResolution(action idempotency.Action, outcome call.Outcome, by, reason string) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		if err := s.audit.Err(); err != nil {
			return nil, err
		}
		return s.audit.Append(ctx, audit.Record{
			ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(),
			Operation: &audit.Operation{Operator: by, Command: "resolve " + string(outcome), Target: action.ID, Reason: reason},
		}, with...)
	}
}

// enter returns the writes that add a call to its run's journal. entry is nil for a call with no run.
func (s *settler) enter(entry *journal.Entry, record *audit.Call) []store.Write {
	if entry == nil {
		return nil
	}
	return s.journal.Add(*entry, journal.Head{ID: record.Run, Agent: record.Agent, User: record.User, Model: record.Model})
}

// followUps returns the writes that a sent write's outcome calls for. They are stored together with
// its record, so that a crash keeps all of it or none.
func (s *settler) followUps(record *audit.Call, tool *config.Tool, end ending) []store.Write {
	claim := end.held.claim
	switch {
	case claim == nil || end.sent.count == 0:
		return nil
	case end.outcome == call.Unknown && claim.Listed():
		return s.escalate(record, tool, claim.Diverted(), claim.InDoubt())
	case end.outcome == call.Done && tool.Undo != nil:
		undo := s.undoOf(end.held.receipt.Call, tool, end.sent.last.Response, claim.Diverted())
		return []store.Write{s.journal.NoteUndo(end.held.action, undo)}
	default:
		return nil
	}
}

// escalate returns the writes that hand an unknown action to verify, or else to a person. An action
// that was diverted to a fallback goes to a person, because its own upstream knows nothing of it.
func (s *settler) escalate(record *audit.Call, tool *config.Tool, diverted, resent bool) []store.Write {
	if tool == nil || tool.Verify == nil || diverted {
		return s.notifier.Queue(notify.ActionUnknown, "", unknownNotice(record, record.Action))
	}
	job := s.verifications.Add(record.Action, Verification{Key: record.ActionKey, Action: record.Action, Upstream: record.Upstream, Agent: record.Agent})
	// A resend keeps the job that is queued. An action that was freed and sent anew replaces it,
	// because the old job may be about to end.
	job.Blind = !resent
	return []store.Write{job}
}

// undoOf fills in an action's undo. response is nil if the action's answer never came.
func (s *settler) undoOf(kept *keptCall, tool *config.Tool, response *call.Response, diverted bool) journal.Undo {
	if diverted {
		return journal.Undo{Impossible: "it went to a fallback, which its undo would not reach"}
	}
	variables, whole := kept.variables(), response != nil && !response.Partial
	if whole {
		if body, err := decoded(response, s.config.Requests.MaxBody); err == nil {
			variables = kept.withAnswer(response.Status, body)
		}
	}
	side, err := tool.Undo.Fill(kept.call(), tool, kept.Owner, variables)
	switch {
	case err == nil:
		return journal.Undo{Call: side, Lock: kept.Lock}
	case !whole:
		return journal.Undo{Impossible: "its undo needs its result, which was lost or too large to keep"}
	default:
		return journal.Undo{Impossible: "its undo could not be filled in: " + s.redactor.Short(err.Error())}
	}
}
