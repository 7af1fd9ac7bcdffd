package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// acceptedWait is how long a rollback waits for work that tools have accepted. An MCP task may run for
// hours, or wait for the very agent that has been revoked.
const acceptedWait = time.Minute

// plan stops the scope's run or agent, withdraws its approvals and cancels its deliveries, unless this is a dry
// run, and only then reads its writes. That way a runaway agent is stopped at once, however much it has done.
func (rs *Runs) plan(ctx context.Context, r Rollback, notes *rollbackNotes, report func(Progress)) (history, error) {
	r.sentWrites = true
	if err := rs.checkSpelling(ctx, r); err != nil {
		return history{}, err
	}
	queue := &canceller{deliveries: rs.Deliveries, rollback: r}
	queue.lookFirst(ctx)
	if err := rs.revoke(ctx, r); err != nil {
		return history{}, err
	}
	requests, err := rs.withdraw(ctx, r)
	if err == nil {
		err = notes.begin(ctx)
	}
	if err == nil && r.DryRun {
		err = queue.preview(ctx)
	} else if err == nil {
		err = rs.awaitWrites(ctx, r, queue)
	}
	var h history
	if err == nil {
		h, err = rs.readWrites(ctx, r)
	}
	if err == nil {
		err = rs.checkPlan(ctx, r, h.steps)
	}
	if errors.Is(err, ErrNoSteps) && len(requests)+len(queue.lines) > 0 {
		err = nil
	}
	if err != nil {
		if len(requests) > 0 && !r.DryRun {
			err = fmt.Errorf("%w; its open requests for approval (%d) are withdrawn all the same", err, len(requests))
		}
		if len(queue.lines) > 0 && !r.DryRun {
			err = fmt.Errorf("%w; its queued calls (%d) are cancelled all the same", err, len(queue.lines))
		}
		return h, err
	}
	for _, request := range requests {
		report(withdrawal(request, r.DryRun))
	}
	for _, line := range queue.lines {
		report(line)
	}
	return h, nil
}

// withdraw returns the open requests for approval of the scope, and withdraws them unless this is a dry run.
func (rs *Runs) withdraw(ctx context.Context, r Rollback) ([]approval.Request, error) {
	scope := approval.Scope{Run: r.Run, Digest: rs.Journal.Name(r.Run), Agent: r.Agent, Since: r.Since}
	if r.DryRun {
		return rs.Approvals.Rollbacks().Preview(ctx, scope)
	}
	return rs.Approvals.Rollbacks().Withdraw(context.WithoutCancel(ctx), scope, r.Operator, r.Reason)
}

func withdrawal(request approval.Request, dryRun bool) Progress {
	p := Progress{
		ID: request.ID, State: Withdrawn, Upstream: request.Upstream, Tool: request.Tool, Method: request.Method, Path: request.Path,
		Summary: request.Summary, Detail: "it was " + string(request.State),
	}
	if dryRun {
		p.State, p.Detail = WouldWithdraw, "it is "+string(request.State)
	}
	return p
}

func (rs *Runs) readWrites(ctx context.Context, r Rollback) (history, error) {
	h, err := rs.read(ctx, r.Scope)
	if err != nil {
		return h, err
	}
	if r.Run == "" && len(h.steps) == 0 && h.missing == "" {
		return h, ErrNoSteps
	}
	// If a wrong id were ignored, a step that the operator has undone by hand would be undone again.
	for _, id := range r.Skip {
		if !slices.ContainsFunc(h.steps, func(s *step) bool { return s.action == id }) {
			return h, fmt.Errorf("%w: %q; a dry run lists their ids", ErrNoSuchStep, rs.Redactor.Short(id))
		}
	}
	return h, orderByReading(ctx, rs.Journal, h.steps)
}

// orderByReading moves each step whose undo restores an earlier state to the time when that state was read.
// Two edits of one object may end in another order than they began, as when the first is resent. The
// oldest reading was made before any of them was sent, so it has to be restored last.
func orderByReading(ctx context.Context, j *journal.Journal, steps []*step) error {
	readAt := map[*step]int64{}
	for page := range slices.Chunk(steps, pageSize) {
		actions := make([]string, len(page))
		for i, s := range page {
			actions[i] = s.action
		}
		notes, err := j.Notes(ctx, actions)
		if err != nil {
			return err
		}
		for i, n := range notes {
			if n.Undo != nil {
				readAt[page[i]] = n.Undo.ReadAt
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(cmp.Or(readAt[a], a.ended), cmp.Or(readAt[b], b.ended)) })
	return nil
}

// checkSpelling fails if the run, or an id to skip, is not known at all, so that a slip of the
// keyboard revokes nobody. For names that are right, its cost does not depend on the length of the
// run. If the store fails it finds no fault, because the revocation must still be tried.
func (rs *Runs) checkSpelling(ctx context.Context, r Rollback) error {
	if r.Run != "" && !rs.mayExist(ctx, r.Run) {
		return ErrNoSteps
	}
	for ids := range slices.Chunk(r.Skip, pageSize) {
		records, err := rs.Audit.FindAll(ctx, ids)
		if err == nil && slices.ContainsFunc(ids, func(id string) bool { return records[id].Call == nil }) {
			// An action's id is that of its first call, which may yet be running or have left no record.
			if _, err := rs.readWrites(ctx, r); errors.Is(err, ErrNoSuchStep) {
				return err
			}
			break
		}
	}
	return nil
}

// mayExist reports false only if a run is known to have no call, not even a read or a refusal.
func (rs *Runs) mayExist(ctx context.Context, run string) bool {
	if !rs.hasNoEntries(ctx, run) {
		return true
	}
	running, err := rs.runningCalls(ctx, Scope{Run: run})
	return err != nil || len(running) > 0 || !rs.hasNoEntries(ctx, run) // its first call may have just ended
}

func (rs *Runs) hasNoEntries(ctx context.Context, run string) bool {
	for entries, err := range rs.Journal.Entries(ctx, run, 1) {
		return err == nil && len(entries) == 0
	}
	return false
}

// revoke keeps the run or the agent from making more calls, unless this is a dry run.
func (rs *Runs) revoke(ctx context.Context, r Rollback) error {
	if r.DryRun {
		return nil
	}
	revocation := authz.Revocation{Kind: "run", Name: r.Run, Operator: r.Operator, Reason: "rolled back. " + r.Reason}
	if r.Run == "" {
		revocation.Kind, revocation.Name = "agent", r.Agent
	}
	return rs.Revocations.Revoke(ctx, revocation)
}

// awaitWrites waits until none of the scope's writes is running or queued, but for accepted ones after
// acceptedWait. It cancels the queued ones. A running write may end by being queued, so the queue is always
// read after the running writes. The scope is revoked, so a queued write cannot start to run in between.
func (rs *Runs) awaitWrites(ctx context.Context, r Rollback, queue *canceller) error {
	for began := time.Now(); ; {
		running, err := rs.runningCalls(ctx, r.Scope)
		if err == nil {
			err = queue.cancel(ctx)
		}
		done := len(running)+len(queue.open) == 0
		if time.Since(began) > acceptedWait { // a delivery that is still being sent is then among the running calls
			done = !slices.ContainsFunc(running, func(s *step) bool { return !s.accepted })
		}
		if err != nil || done {
			return err
		}
		select { // a running call ends at the latest with its time-out, or with its gateway's lease
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
