package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/upstream"
)

// settler does what follows from an action's outcome: it enters the action in its run, prepares
// its undo, hands it on if it is unknown, and gives back what it spent if it did not run.
type settler struct {
	config        *config.Config
	endpoints     *upstream.Endpoints
	redactor      *redact.Redactor
	log           *slog.Logger
	audit         *audit.Log
	actions       *idempotency.Actions
	journal       *journal.Journal
	steps         *steps.Steps
	limits        *limit.Limits
	locks         *lock.Locks
	approvals     *approval.Approvals
	notifier      *notify.Notifier
	verifications *jobs.Queue[Verification]
}

func (p *Pipeline) settler() *settler {
	return &settler{p.Config, p.Endpoints, p.Redactor, p.Log, p.Audit, p.Actions, p.Journal, p.Steps, p.Limits, p.Locks, p.Approvals, p.Notifier, p.Verifications}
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
		with = slices.Concat(with, s.enter(stored.Entry, record.Call), s.notesOn(record.Call))
		if stored.Call != nil {
			with = append(with, s.keepRunID(stored.Entry, stored.Call.Run, record.Run)...)
		}
		if action.Outcome == call.Unknown && action.Listed {
			with = append(with, s.escalate(record.Call, stored.Call.tool(p.Config), action.Diverted, false)...)
		}
		step := s.stepKeeper().abandoned(action, stored.Step)
		record.Appends = step.Appends
		return p.Audit.Append(ctx, record, append(with, step.Writes...)...)
	}
}

// enter returns the writes that add a call to its run's journal. entry is nil for a call with no run.
func (s *settler) enter(entry *journal.Entry, record *audit.Call) []store.Write {
	if entry == nil {
		return nil
	}
	writes := s.journal.Add(*entry, journal.Head{ID: record.Run, Agent: record.Agent, User: record.User, Model: record.Model})
	if record.Kind == audit.KindModel && record.Model != "" {
		writes = append(writes, s.journal.NoteModel(*entry, record.Model))
	}
	return writes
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
		undo := s.undoOf(end.held.receipt, tool, end.sent.last.Response, claim.Diverted())
		return []store.Write{s.journal.NoteUndo(end.held.action, undo)}
	default:
		return nil
	}
}

// escalate returns the writes that hand an unknown action to verify, or else to a person. An action
// that was diverted to a fallback goes to a person, because its own upstream knows nothing of it.
func (s *settler) escalate(record *audit.Call, tool *config.Tool, diverted, resent bool) []store.Write {
	if tool == nil || tool.Verify == nil || diverted {
		return s.notifier.Queue(notify.ActionUnknown, "", unknownNotice(record))
	}
	job := s.verifications.Add(record.Action, Verification{Key: record.ActionKey, Action: record.Action, Upstream: record.Upstream, Agent: record.Agent})
	// A resend keeps the job that is queued. An action that was freed and sent anew replaces it,
	// because the old job may be about to end.
	job.Blind = !resent
	return []store.Write{job}
}

// undoOf fills in an action's undo. response is nil if the action's answer never came.
func (s *settler) undoOf(stored receipt, tool *config.Tool, response *call.Response, diverted bool) journal.Undo {
	if diverted {
		return journal.Undo{Impossible: "it went to a fallback, which its undo would not reach"}
	}
	kept := stored.Call
	variables, whole := kept.variables(), response != nil && !response.Partial
	if whole {
		if body, err := decoded(response, s.config.Requests.MaxBody); err == nil {
			variables = kept.withAnswer(response.Status, body)
		}
	}
	if tool.Undo.Before != nil {
		if why := stored.Before.missing(); why != "" {
			return journal.Undo{Impossible: why}
		}
		variables = variables.WithBefore(stored.Before.Body)
	}
	side, err := tool.Undo.Fill(kept.call(), tool, kept.Owner, variables)
	switch {
	case err == nil && tool.Undo.Before != nil && carriesMask(side):
		return journal.Undo{Impossible: "its undo would write a masked value in place of a credential"}
	case err == nil && tool.Undo.Before != nil && writesStars(side, kept):
		return journal.Undo{Impossible: "its undo would write back a value that the tool shows only as stars or as redacted"}
	case err == nil:
		return journal.Undo{Call: side, Lock: kept.Lock, ReadAt: stored.Before.time()}
	case !whole && tool.Undo.ReadsAnswer():
		return journal.Undo{Impossible: "its undo needs its result, which was lost or too large to keep"}
	default:
		return journal.Undo{Impossible: "its undo could not be filled in: " + s.redactor.Short(err.Error())}
	}
}
