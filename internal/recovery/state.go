package recovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

const (
	// maxJudged is how many of its latest calls or steps a run's state is taken from.
	maxJudged = 500
	// quietTime is how long after its last step a run counts as finished. No agent says that it has.
	quietTime = time.Minute
)

// RunState says in a word how a run stands.
type RunState string

// The states of a run.
const (
	// RunRunning means that a write is under way, or that the last step succeeded within the last minute.
	RunRunning  RunState = "running"
	RunFinished RunState = "finished"
	// RunWaiting means that the run waits for an approval, a queued write or a task.
	RunWaiting RunState = "waiting"
	// RunUnknown means that a write may or may not have run.
	RunUnknown RunState = "unknown"
	// RunStopped means that the last step failed or was refused.
	RunStopped RunState = "stopped"

	RunRollingBack RunState = "rolling_back"
	RunRolledBack  RunState = "rolled_back"
	// RunPartlyRolledBack means that a rollback went to its end, and that writes are left.
	RunPartlyRolledBack RunState = "partly_rolled_back"
	// RunRollbackStopped means that an undo or an error has ended a rollback early.
	RunRollbackStopped RunState = "rollback_stopped"
	// RunRollbackInterrupted means that a gateway has died during a rollback.
	RunRollbackInterrupted RunState = "rollback_interrupted"
)

// RunStatus is how a run stands now.
type RunStatus struct {
	// Handle names the run in place of its id, if that is partly redacted.
	Handle string   `json:"handle,omitempty"`
	State  RunState `json:"state,omitempty"`
	// Detail says why the run has that state. StateCall is the call that it is about, if there is one.
	Detail    string `json:"detail,omitempty"`
	StateCall string `json:"state_call,omitempty"`
	// Rollback is the last one. It stays if the run is restored and goes on.
	Rollback *RunRollback `json:"rollback,omitempty"`
}

// RunRollback says who has rolled a run back, why and when.
type RunRollback struct {
	Operator string    `json:"operator"`
	Reason   string    `json:"reason,omitempty"`
	Time     time.Time `json:"time"`
	// Agent is set if it was a rollback of that agent's writes, and not of the run.
	Agent string `json:"agent,omitempty"`
}

// statusOfRun returns the status of a run whose steps have been read. name is its id as it is shown.
func statusOfRun(ctx context.Context, rs *Runs, run, name string, steps []*step) (RunStatus, error) {
	digest := rs.Journal.Name(run)
	rollbacks, err := rs.Journal.Rollbacks(ctx, []string{digest})
	if err != nil {
		return RunStatus{}, err
	}
	status, err := statusOf(ctx, rs, steps, rollbacks[0])
	status.Handle = HandleIfRedacted(digest, name)
	return status, err
}

// statusOf judges a run by its steps, oldest first, and by its last rollback, which may be nil.
func statusOf(ctx context.Context, rs *Runs, steps []*step, rollback *journal.Rollback) (status RunStatus, err error) {
	steps = steps[max(len(steps)-maxJudged, 0):]
	page, err := bringUpToDate(ctx, rs, steps)
	if err != nil {
		return status, err
	}
	if rollback == nil {
		return statusBySteps(ctx, rs, page)
	}
	status, err = statusByRollback(ctx, rs, rollback, page)
	status.Rollback = &RunRollback{Operator: rollback.Operator, Reason: rollback.Reason, Time: rollback.Time, Agent: rollback.Agent}
	return status, err
}

func statusByRollback(ctx context.Context, rs *Runs, rollback *journal.Rollback, page []standing) (RunStatus, error) {
	if rollback.Ended == 0 {
		if alive, err := rs.Journal.IsLeased(ctx, rollback.ID); alive || err != nil {
			return RunStatus{State: RunRollingBack}, err
		}
	}
	wentOn := lastOf(page, func(s standing) bool { return s.sent && s.began > max(rollback.Revoked, rollback.Ended) })
	left := lastOf(page, func(s standing) bool {
		return s.sent && s.action != "" && (s.write || s.Undo != nil) && s.needsUndo() && s.undoStatus().Undo != MarkDone
	})
	switch {
	case wentOn != nil: // the run has been restored, and is judged like any other
		return statusBySteps(ctx, rs, page)
	case rollback.Ended == 0:
		return RunStatus{State: RunRollbackInterrupted, Detail: "its gateway died; roll back again to go on"}, nil
	case rollback.Stopped != "":
		return statusByStop(rollback, page), nil
	case left != nil:
		return RunStatus{State: RunPartlyRolledBack, Detail: "a write is not undone", StateCall: left.id}, nil
	case rollback.Left:
		return RunStatus{State: RunPartlyRolledBack, Detail: "the rollback left a write that it could not undo, or that is no longer on record"}, nil
	default:
		return RunStatus{State: RunRolledBack}, nil
	}
}

// statusByStop judges a run whose rollback has ended early. The undo that ended it may have been resolved since.
func statusByStop(rollback *journal.Rollback, page []standing) RunStatus {
	faults := map[string]string{MarkFailed: " failed", MarkUnknown: " may or may not have run"}
	stop := lastOf(page, func(s standing) bool { return faults[s.undoStatus().Undo] != "" })
	if stop == nil {
		return RunStatus{State: RunRollbackStopped, Detail: rollback.Stopped + "; roll back again to go on"}
	}
	return RunStatus{State: RunRollbackStopped, Detail: "the undo of " + stop.action + faults[stop.undoStatus().Undo], StateCall: stop.UndoTry.Call}
}

func statusBySteps(ctx context.Context, rs *Runs, page []standing) (RunStatus, error) {
	if len(page) == 0 {
		return RunStatus{}, nil
	}
	if s := lastOf(page, func(s standing) bool { return s.now == call.Unknown && s.write }); s != nil {
		return RunStatus{State: RunUnknown, Detail: "a write may or may not have run", StateCall: s.id}, nil
	}
	switch s := lastOf(page, func(s standing) bool { return s.now == call.Pending }); {
	case s == nil:
	case s.kept != nil:
		return RunStatus{State: RunWaiting, Detail: "a write is queued", StateCall: s.id}, nil
	case s.accepted || s.running == nil && s.sent:
		return RunStatus{State: RunWaiting, Detail: "a tool is working on a task", StateCall: s.id}, nil
	default:
		return RunStatus{State: RunRunning}, nil
	}
	switch last := page[len(page)-1]; {
	case last.awaitsApproval(last.now):
		return statusByApproval(ctx, rs.Approvals, last)
	case last.stopsRun(last.now), last.now == call.Unknown:
		return RunStatus{State: RunStopped, Detail: last.whyStopped(), StateCall: last.id}, nil
	case rs.Audit.StoreTime(time.Now().Add(-quietTime)) < last.ended:
		return RunStatus{State: RunRunning}, nil
	default:
		return RunStatus{State: RunFinished}, nil
	}
}

// statusByApproval judges a run whose last step was held for approval.
func statusByApproval(ctx context.Context, approvals *approval.Approvals, last standing) (RunStatus, error) {
	request, _, err := approvals.Find(ctx, last.approval)
	switch {
	case errors.Is(err, approval.ErrNotFound):
		return RunStatus{State: RunStopped, Detail: "its last step was not approved", StateCall: last.id}, nil
	case request.State == approval.Pending, request.State == approval.Approved:
		return RunStatus{State: RunWaiting, Detail: "its request for approval is " + string(request.State), StateCall: last.id}, err
	default:
		return RunStatus{State: RunStopped, Detail: "its request for approval is " + string(request.State), StateCall: last.id}, err
	}
}

func lastOf(page []standing, wanted func(standing) bool) *standing {
	for _, s := range slices.Backward(page) {
		if wanted(s) {
			return &s
		}
	}
	return nil
}

// awaitsApproval reports whether a step was held for approval, and the gateway has not sent it since.
func (s *step) awaitsApproval(now call.Outcome) bool {
	return s.decision == string(call.ApprovalPending) && now != call.Done && now != call.Failed
}

// stopsRun reports whether a run has failed if this is its last step.
func (s *step) stopsRun(now call.Outcome) bool {
	excused := s.awaitsApproval(now) || s.decision == string(call.Duplicate) || s.fallback
	unanswered := s.kind == audit.KindModel && now == call.Unknown
	return !excused && (now == call.Failed || now == call.NotRun || unanswered)
}

func (s standing) whyStopped() string {
	switch {
	case s.kept != nil && leftToGateway(s.decision):
		return "its last step was queued, and is " + string(s.kept.State)
	case !s.sent:
		return "its last step was refused as " + s.decision
	default:
		return "the outcome of its last step is " + string(s.now)
	}
}
