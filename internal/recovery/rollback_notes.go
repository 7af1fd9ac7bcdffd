package recovery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// shortestLease keeps a rollback from renewing its lease too often.
const shortestLease = time.Second

// rollbackNotes leaves a journal.Rollback in each run that a rollback covers, when it comes to that run and again when
// it ends. In between it renews a lease, so a note with neither an end nor a lease shows that the gateway has died.
// For a dry run it stores nothing.
type rollbackNotes struct {
	runs     *Runs
	rollback Rollback
	// head is what the notes of all runs have in common.
	head journal.Rollback
	// byRun goes by journal.Name. byCall has the note of each step's run, in the rollback of an agent.
	byRun, byCall map[string]*journal.Rollback
	// stopped says which undo has stopped the rollback, if one has.
	stopped      string
	stopRenewing func()
}

func newRollbackNotes(rs *Runs, r Rollback) *rollbackNotes {
	return &rollbackNotes{
		runs: rs, rollback: r, byRun: map[string]*journal.Rollback{}, byCall: map[string]*journal.Rollback{}, stopRenewing: func() {},
		head: journal.Rollback{ID: call.NewID("op"), Operator: r.Operator, Reason: r.Reason, Time: time.Now().UTC(), Agent: rs.Redactor.Short(r.Agent)},
	}
}

// begin takes the lease, and notes the rollback of a run. The run or agent must have been revoked.
func (n *rollbackNotes) begin(ctx context.Context) error {
	if n.rollback.DryRun {
		return nil
	}
	n.head.Revoked = n.runs.Audit.StoreTime(time.Now())
	j, lease := n.runs.Journal, max(n.runs.Config.Store.Lease, shortestLease)
	writes := []store.Write{j.LeaseRollback(n.head.ID, lease)}
	if n.rollback.Run != "" {
		writes = append(writes, n.add(j.Name(n.rollback.Run)))
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx)) // an undo goes on after the operator has left
	n.stopRenewing = stop
	go func() {
		for tick := time.Tick(lease / 3); ; {
			select {
			case <-tick:
				_ = j.Commit(renewing, j.LeaseRollback(n.head.ID, lease)) // the next tick tries again
			case <-renewing.Done():
				return
			}
		}
	}()
	return j.Commit(ctx, writes...)
}

func (n *rollbackNotes) add(run string) store.Write {
	n.byRun[run] = new(n.head)
	return n.runs.Journal.NoteRollback(run, n.head)
}

// addRunsOf notes the rollback of an agent in the runs of some steps, which must have their entries.
func (n *rollbackNotes) addRunsOf(ctx context.Context, page []standing) error {
	if n.rollback.Run != "" {
		return nil
	}
	var writes []store.Write
	for _, s := range page {
		for _, e := range s.entries {
			if n.byRun[e.Run] == nil {
				writes = append(writes, n.add(e.Run))
			}
			n.byCall[e.CallID] = n.byRun[e.Run]
		}
	}
	if writes == nil {
		return nil
	}
	return n.runs.Journal.Commit(ctx, writes...)
}

// count takes what the rollback has made of the step with a call.
func (n *rollbackNotes) count(callID string, p Progress) {
	if p.State == UndoFailed || p.State == UndoUnknown {
		n.stopped = "it stopped at the undo of " + p.ID
	}
	note := cmp.Or(n.byCall[callID], n.byRun[n.runs.Journal.Name(n.rollback.Run)])
	switch {
	case note == nil, p.State == Undone:
	case p.State == Irreversible, p.State == Unrecorded:
		note.Left = true
	default:
		note.Stopped = n.stopped
	}
}

// end stores how the rollback has ended. failure is the error that ended it, if one did.
func (n *rollbackNotes) end(ctx context.Context, failure error) error {
	defer n.stopRenewing()
	if errors.Is(failure, context.Canceled) {
		failure = errors.New("its operator left, or its gateway was stopped")
	}
	var writes []store.Write
	for run, note := range n.byRun {
		note.Ended = n.runs.Audit.StoreTime(time.Now())
		if failure != nil {
			note.Stopped = n.runs.Redactor.Short(failure.Error())
		}
		writes = append(writes, n.runs.Journal.NoteRollback(run, *note))
	}
	if writes == nil {
		return nil
	}
	return n.runs.Journal.Commit(ctx, writes...)
}
