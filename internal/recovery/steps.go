package recovery

import (
	"cmp"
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

// maxCalls bounds the calls that one journal or rollback takes in.
const maxCalls = 50_000

// ErrTooManyCalls means that a scope holds more calls than can be looked at together.
var ErrTooManyCalls = errors.New("that covers more than 50,000 calls; go by agent, and choose a shorter time")

// Scope selects calls: those of a run, or else the writes of an agent since a time.
type Scope struct {
	Run   string
	Agent string
	Since time.Time

	// sentWrites leaves out all other calls, so that an agent that runs away cannot
	// put its writes beyond maxCalls by reading, or by being refused.
	sentWrites bool
}

// Step is one action with all its calls, or a call that belongs to none.
type Step struct {
	// Record is that of the last call that was sent, or else of the last call.
	audit.Record
	// Now is the outcome as it stands, which may have changed since that call.
	Now call.Outcome
	// Calls counts them all, and Duplicates those that the gateway answered itself.
	Calls, Duplicates int
	journal.Notes
	// Caller names who may see the result unredacted. It is set for a run.
	Caller string
	// Response is the tool's own answer, while the action is remembered.
	Response *call.Response

	run string // the name of a pending call's run
}

// Steps returns the steps of a scope, oldest first.
func (rs *Runs) Steps(ctx context.Context, scope Scope) ([]*Step, error) {
	// Running calls are read first: one that ends meanwhile then has its record.
	calls, err := rs.runningCalls(ctx, scope)
	if err != nil {
		return nil, err
	}
	recorded, err := rs.recordedCalls(ctx, scope)
	if err != nil {
		return nil, err
	}
	steps := group(append(recorded, calls...))
	for _, step := range steps {
		if err := rs.bringUpToDate(ctx, step); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// pendingCalls returns the calls that hold a claim now, on any replica.
func (rs *Runs) pendingCalls(ctx context.Context) (calls []*Step, _ error) {
	for action, err := range rs.Actions.Open(ctx, call.Pending, store.Cursor{}) {
		if err != nil {
			return nil, err
		}
		record, err := pipeline.IntentRecord(action)
		if err != nil {
			return nil, err
		}
		step := &Step{Record: record}
		if entry := pipeline.JournalEntry(action); entry != nil {
			step.Caller, step.run = entry.Caller, entry.Run
		}
		calls = append(calls, step)
	}
	return calls, nil
}

func (rs *Runs) runningCalls(ctx context.Context, scope Scope) ([]*Step, error) {
	calls, err := rs.pendingCalls(ctx)
	run := rs.Journal.Name(scope.Run)
	return slices.DeleteFunc(calls, func(s *Step) bool {
		return scope.Run != "" && s.run != run || scope.Run == "" && !scope.holds(s.Record)
	}), err
}

func (s Scope) holds(r audit.Record) bool {
	return r.Agent == s.Agent && r.Side == "" && r.Action != "" && !r.Time.Before(s.Since)
}

func (s Scope) needs(c *Step) bool { return !s.sentWrites || c.Effect != call.Read && c.Sent() }

// isRun reports whether a scope is a run with a call on record, however little that did.
func (rs *Runs) isRun(ctx context.Context, scope Scope) (bool, error) {
	if scope.Run != "" {
		for _, err := range rs.Journal.Entries(ctx, scope.Run) {
			return err == nil, err
		}
	}
	return false, nil
}

func (rs *Runs) recordedCalls(ctx context.Context, scope Scope) (calls []*Step, err error) {
	if scope.Run == "" {
		return rs.callsOfAgent(ctx, scope)
	}
	for entry, err := range rs.Journal.Entries(ctx, scope.Run) {
		if err != nil {
			return nil, err
		}
		record, found, err := rs.Audit.Find(ctx, entry.CallID)
		if err != nil {
			return nil, err
		}
		if len(calls) == maxCalls {
			return nil, ErrTooManyCalls
		}
		if c := (&Step{Record: record, Caller: entry.Caller}); found && scope.needs(c) {
			calls = append(calls, c)
		}
	}
	return calls, nil
}

// callsOfAgent reads the audit log, since an index for each agent would cost every write.
func (rs *Runs) callsOfAgent(ctx context.Context, scope Scope) (calls []*Step, _ error) {
	for q := (audit.Query{Agent: scope.Agent, Since: scope.Since, Limit: 1000}); ; {
		records, next, err := rs.Audit.List(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if c := (&Step{Record: record}); scope.holds(record) && scope.needs(c) {
				calls = append(calls, c)
			}
		}
		if len(calls) > maxCalls {
			return nil, ErrTooManyCalls
		}
		if q.Cursor = next; next == "" {
			slices.Reverse(calls)
			return calls, nil
		}
	}
}

// Sent reports whether the step's action went, or may have gone, to its tool from
// within the scope.
func (s *Step) Sent() bool { return s.Attempts > 0 || s.Type == audit.TypeIntent }

// Ended returns when the step's call ended, or began if it has not.
func (s *Step) Ended() time.Time {
	return s.Time.Add(time.Duration(s.DurationMS * float64(time.Millisecond)))
}

// group merges the calls of each action into one step, with those that waited for its
// approval.
func group(calls []*Step) (steps []*Step) {
	seen, byAction, byApproval := map[string]bool{}, map[string]*Step{}, map[string]*Step{}
	for _, c := range calls {
		if seen[c.ID] {
			continue
		}
		seen[c.ID] = true
		step := byAction[c.Action]
		if waiting := byApproval[c.Approval]; step == nil && waiting != nil && waiting.Action == "" && !waiting.Sent() {
			step = waiting
		}
		if step == nil {
			step, steps = c, append(steps, c)
		} else if c.Sent() && step.Outcome != call.Done || !step.Sent() {
			step.Record, step.Caller = c.Record, c.Caller
		}
		if c.Action != "" {
			byAction[c.Action] = step
		}
		if c.Approval != "" {
			byApproval[c.Approval] = step
		}
		if step.Calls++; !c.Sent() && pipeline.IsDuplicate(c.Decision) {
			step.Duplicates++
		}
	}
	slices.SortStableFunc(steps, func(a, b *Step) int { return a.Ended().Compare(b.Ended()) })
	return steps
}

func (rs *Runs) bringUpToDate(ctx context.Context, step *Step) (err error) {
	if step.Now = step.Outcome; step.Action == "" {
		return nil
	}
	if step.Notes, err = rs.Journal.Notes(ctx, step.Action); err != nil {
		return err
	}
	action, _, err := rs.Actions.Find(ctx, step.ActionKey, step.Action)
	// An action that this call did not complete may since have been done by another
	// caller, whose answer it then holds.
	if step.Sent() && step.Outcome == call.Done || step.Decision == pipeline.DecisionReplayed {
		step.Response = action.Response
	}
	switch {
	case step.Outcome == call.Unknown || step.Outcome == call.Pending:
		step.Now = cmp.Or(action.Outcome, step.Resolved, call.Unknown)
	case step.Sent() && action.Outcome == call.Done && action.Response == nil:
		step.Now = call.Done
	}
	return err
}
