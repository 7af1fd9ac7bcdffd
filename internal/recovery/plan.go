package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgw/toolgw/authz"
)

// acceptedWait is how long a rollback waits for work that tools have accepted. An MCP task may run for
// hours, or wait for the very agent that has been revoked.
const acceptedWait = time.Minute

// plan stops the scope's run or agent, unless this is a dry run, and only then reads its writes. That
// way a runaway agent is stopped at once, however much it has done.
func (rs *Runs) plan(ctx context.Context, r Rollback) (history, error) {
	r.sentWrites = true
	if err := rs.checkSpelling(ctx, r); err != nil {
		return history{}, err
	}
	if !r.DryRun {
		if err := rs.fence(ctx, r); err != nil {
			return history{}, err
		}
	}
	return rs.readWrites(ctx, r)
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
	return h, nil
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

// fence revokes the run or the agent, so that it makes no more calls, and waits until none of its
// writes is running, but for accepted ones after acceptedWait.
func (rs *Runs) fence(ctx context.Context, r Rollback) error {
	revocation := authz.Revocation{Kind: "run", Name: r.Run, Operator: r.Operator, Reason: "rolled back. " + r.Reason}
	if r.Run == "" {
		revocation.Kind, revocation.Name = "agent", r.Agent
	}
	if err := rs.Revocations.Revoke(ctx, revocation); err != nil {
		return err
	}
	for began := time.Now(); ; {
		running, err := rs.runningCalls(ctx, r.Scope)
		if time.Since(began) > acceptedWait {
			running = slices.DeleteFunc(running, func(s *step) bool { return s.accepted })
		}
		if err != nil || len(running) == 0 {
			return err
		}
		select { // a running call ends at the latest with its time-out, or with its gateway's lease
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
