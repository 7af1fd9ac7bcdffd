package recovery

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
)

const (
	// maxListed is how many calls are read for one page of runs before that page ends.
	maxListed = 5000
	// runsAtOnce is how many runs are read together, so that they share the store's round trips.
	runsAtOnce = 10
)

// Run is a row in the list of runs.
type Run struct {
	journal.Head
	RunStatus
	Steps int `json:"steps"`
	// MoreSteps is set if the run is so long that only its latest steps were counted.
	MoreSteps bool `json:"more_steps,omitzero"`

	// calls is how many were read for it.
	calls int
}

// Describe says how the first of some runs stand now. It ends once it has read
// maxListed calls. All of that is worked out here, so that no call has to keep a count.
func Describe(ctx context.Context, rs *Runs, heads []journal.Head) ([]Run, error) {
	if len(heads) == 0 {
		return nil, nil
	}
	running := map[string][]*step{}
	err := rs.pendingCalls(ctx, func(r audit.Record, entry journal.Entry, accepted bool) {
		running[entry.Run] = append(running[entry.Run], runningStep(r, entry, accepted))
	})
	if err != nil {
		return nil, err
	}
	names := make([]string, len(heads))
	for i, head := range heads {
		names[i] = head.Name()
	}
	rollbacks, err := rs.Journal.Rollbacks(ctx, names)
	if err != nil {
		return nil, err
	}
	runs, read := make([]Run, len(heads)), 0
	for from := 0; from < len(heads); from += runsAtOnce {
		if read >= maxListed {
			return runs[:from], nil
		}
		to := min(from+runsAtOnce, len(heads))
		reads, ctx := errgroup.WithContext(ctx)
		for i := from; i < to; i++ {
			reads.Go(func() (err error) {
				runs[i], err = describe(ctx, rs, heads[i], running[names[i]], rollbacks[i])
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		for _, run := range runs[from:to] {
			read += run.calls
		}
	}
	return runs, nil
}

// describe takes the calls that the run has running, and its last rollback, which may be nil.
func describe(ctx context.Context, rs *Runs, head journal.Head, running []*step, rollback *journal.Rollback) (Run, error) {
	calls, more, err := latestCalls(ctx, rs, head.Name())
	if err != nil {
		return Run{}, err
	}
	steps, _ := withoutTraces(group(distinct(append(calls, running...))))
	status, err := statusOf(ctx, rs, steps, rollback)
	status.Handle = HandleIfRedacted(head.Name(), head.ID)
	return Run{Head: head, RunStatus: status, Steps: len(steps), MoreSteps: more, calls: len(calls)}, err
}

// latestCalls returns the last maxJudged calls of the run with a journal.Name, oldest first, and whether it has more.
func latestCalls(ctx context.Context, rs *Runs, name string) (calls []*step, more bool, _ error) {
	entries, more, err := rs.Journal.Latest(ctx, name, maxJudged)
	if err != nil || len(entries) == 0 {
		return nil, more, err
	}
	records, err := rs.Audit.FindInRuns(ctx, callIDs(entries))
	for _, entry := range entries {
		if record, found := records[entry.CallID]; found {
			calls = append(calls, newStep(record, entry))
		}
	}
	return calls, more, err
}

func callIDs(entries []journal.Entry) []string {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.CallID
	}
	return ids
}
