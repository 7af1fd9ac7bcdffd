package recovery

import (
	"context"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
)

// maxListed is how many calls are read for one page of runs before that page ends.
const maxListed = 5000

// Run is a row in the list of runs.
type Run struct {
	journal.Head
	RunStatus
	Steps int `json:"steps"`
	// MoreSteps is set if the run is so long that only its latest steps were counted.
	MoreSteps bool `json:"more_steps,omitzero"`
}

// Describe says how the first of some runs stand now. It takes at least one of them, and ends once it has read
// maxListed calls. All of that is worked out here, so that no call has to keep a count.
func Describe(ctx context.Context, rs *Runs, heads []journal.Head) (runs []Run, _ error) {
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
	for i, read := 0, 0; i < len(heads) && read < maxListed; i++ {
		calls, more, err := latestCalls(ctx, rs, names[i])
		if err != nil {
			return nil, err
		}
		read += len(calls)
		steps, _ := withoutTraces(group(distinct(append(calls, running[names[i]]...))))
		status, err := statusOf(ctx, rs, steps, rollbacks[i])
		if err != nil {
			return nil, err
		}
		status.Handle = HandleIfRedacted(names[i], heads[i].ID)
		runs = append(runs, Run{Head: heads[i], RunStatus: status, Steps: len(steps), MoreSteps: more})
	}
	return runs, nil
}

// latestCalls returns the last maxJudged calls of the run with a journal.Name, oldest first, and whether it has more.
func latestCalls(ctx context.Context, rs *Runs, name string) (calls []*step, more bool, _ error) {
	entries, more, err := rs.Journal.Latest(ctx, name, maxJudged)
	if err != nil || len(entries) == 0 {
		return nil, more, err
	}
	records, err := rs.Audit.FindAll(ctx, callIDs(entries))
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
