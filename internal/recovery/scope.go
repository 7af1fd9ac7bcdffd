package recovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxCalls bounds the calls that one journal or rollback takes in.
	maxCalls = 50_000
	// maxResumed is how many calls that got a kept answer come on top of those. Each launch of a run adds
	// one for every step so far, although the run has become no longer.
	maxResumed = 200_000
)

// ErrTooManyCalls means that a scope holds more calls than can be looked at together.
var ErrTooManyCalls = errors.New("that covers more than 50,000 calls; go by agent, and choose a shorter time")

// ErrNoSteps means that a scope holds no calls.
var ErrNoSteps = errors.New("no calls are on record for it")

// Scope selects calls: those of a run, or else the writes of an agent since a time.
type Scope struct {
	Run   string
	Agent string
	// Since is on this gateway's clock.
	Since time.Time

	// sentWrites selects only the writes that were sent. A rollback sets it, so that a runaway
	// agent's reads and refused calls do not count towards maxCalls.
	sentWrites bool
}

func (s Scope) query() audit.Query { return audit.Query{Agent: s.Agent, Since: s.Since} }

// history is what is on record of a scope.
type history struct {
	// steps come oldest first.
	steps []*step
	// missing says why the scope may have more steps than these, or is empty.
	missing string
	// resumed counts the calls that got a kept answer.
	resumed int
}

func (h *history) overflows() bool { return len(h.steps) > maxCalls+min(h.resumed, maxResumed) }

// add appends a call if the scope needs it, and reports whether there is room for more. A call that was
// queued may have been tried, but has not run.
func (h *history) add(scope Scope, r audit.Record, entry journal.Entry) bool {
	if c := newStep(r, entry); !scope.sentWrites || r.Effect != call.Read && c.sent && r.Decision != string(call.Queued) {
		h.steps = append(h.steps, c)
		if c.resumed != "" {
			h.resumed++
		}
	}
	return !h.overflows()
}

// read returns the steps of a scope.
func (rs *Runs) read(ctx context.Context, scope Scope) (history, error) {
	h, err := rs.ungrouped(ctx, scope)
	h.steps = group(h.steps)
	return h, err
}

// ungrouped is read, but with a step for each call.
func (rs *Runs) ungrouped(ctx context.Context, scope Scope) (history, error) {
	// Running calls are read before the records, so that a call which ends in between is not missed.
	running, err := rs.runningCalls(ctx, scope)
	if err != nil {
		return history{}, err
	}
	recorded := rs.callsOfRun
	if scope.Run == "" {
		recorded = rs.callsOfAgent
	}
	h, err := recorded(ctx, scope)
	if err != nil {
		return history{}, err
	}
	if h.overflows() {
		return history{}, ErrTooManyCalls
	}
	h.steps = distinct(append(h.steps, running...))
	return h, nil
}

// pendingCalls calls visit with each call that holds a claim now, on any gateway. The entry is zero
// for a call in no run. accepted is set if the tool does the work later, as with an MCP task.
func (rs *Runs) pendingCalls(ctx context.Context, visit func(_ audit.Record, _ journal.Entry, accepted bool)) error {
	for action, err := range rs.Actions.Open(ctx, call.Pending, store.Cursor{}) {
		if err != nil {
			return err
		}
		record, err := pipeline.IntentRecord(action)
		if err != nil {
			return err
		}
		var entry journal.Entry
		if attached := pipeline.JournalEntry(action); attached != nil {
			entry = *attached
		}
		visit(record, entry, action.Accepted)
	}
	return nil
}

func (rs *Runs) runningCalls(ctx context.Context, scope Scope) (calls []*step, _ error) {
	run, selects := rs.Journal.Name(scope.Run), rs.Audit.Filter(scope.query())
	err := rs.pendingCalls(ctx, func(r audit.Record, entry journal.Entry, accepted bool) {
		if scope.Run != "" && entry.Run == run || scope.Run == "" && selects(r) && r.Side == "" {
			calls = append(calls, runningStep(r, entry, accepted))
		}
	})
	return calls, err
}

func runningStep(r audit.Record, entry journal.Entry, accepted bool) *step {
	c := newStep(r, entry)
	c.running, c.accepted = &r, accepted
	return c
}

func (rs *Runs) callsOfRun(ctx context.Context, scope Scope) (h history, _ error) {
	for entries, err := range rs.Journal.Entries(ctx, scope.Run, rs.recordsAtOnce()) {
		if err != nil {
			return h, err
		}
		records, err := rs.Audit.FindInRuns(ctx, callIDs(entries))
		if err != nil {
			return h, err
		}
		if len(entries) > 0 && h.missing == "" {
			h.missing = rs.Audit.LostFromRun(entries[0].At())
		}
		for _, entry := range entries {
			switch record, found := records[entry.CallID]; {
			case entry.Marker && rs.Journal.Expired(entry):
				h.missing = "audit.retention has deleted the run's oldest calls"
			case !found:
				h.missing = "the audit log no longer has the record of " + entry.CallID
			case !entry.Marker && !h.add(scope, record, entry):
				return h, nil
			}
		}
	}
	return h, nil
}

// callsOfAgent scans the audit log. An index for each agent would be faster here, but would slow every write.
func (rs *Runs) callsOfAgent(ctx context.Context, scope Scope) (h history, err error) {
	h.missing, err = rs.Audit.Scan(ctx, scope.query(), func(r audit.Record) bool {
		return r.Side != "" || r.Action == "" || h.add(scope, r, journal.Entry{})
	})
	slices.Reverse(h.steps)
	return h, err
}
