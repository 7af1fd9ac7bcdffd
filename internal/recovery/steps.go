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

	// sentWrites selects only the writes that were sent. A rollback sets it, so that a runaway
	// agent's reads and refused calls do not count towards maxCalls.
	sentWrites bool
}

// Step is one action with all its calls, or a call that belongs to none.
type Step struct {
	// Record is that of the last call that was sent, or else of the last call.
	audit.Record
	// Now is the outcome as it stands, which may have changed since that call.
	Now call.Outcome
	// Calls counts the step's calls, and Duplicates those that were kept from repeating its action.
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
	// Running calls are read before the records, so that a call which ends in between is not missed.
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

// pendingCalls returns the calls that hold a claim now, on any gateway.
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

// isRun reports whether a scope names a run that has any call on record, even a read or a refusal.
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

// callsOfAgent scans the audit log. An index for each agent would be faster here, but would slow every write.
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
		if next == "" {
			slices.Reverse(calls)
			return calls, nil
		}
		q.Cursor = next
	}
}

// Sent reports whether the step's action went, or may have gone, to its tool from
// within the scope.
func (s *Step) Sent() bool { return s.Attempts > 0 || s.Type == audit.TypeIntent }

// Ended returns when the step's call ended, or began if it has not.
func (s *Step) Ended() time.Time {
	return s.Time.Add(time.Duration(s.DurationMS * float64(time.Millisecond)))
}

// group merges the calls of each action into one step, together with the calls that waited for its
// approval. The steps come in the order in which they ended.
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
		step.Calls++
		if !c.Sent() && pipeline.IsDuplicate(c.Decision) {
			step.Duplicates++
		}
	}
	slices.SortStableFunc(steps, func(a, b *Step) int { return a.Ended().Compare(b.Ended()) })
	return steps
}

// bringUpToDate adds what has happened to a step's action since its call was recorded.
func (rs *Runs) bringUpToDate(ctx context.Context, step *Step) (err error) {
	step.Now = step.Outcome
	if step.Action == "" {
		return nil
	}
	if step.Notes, err = rs.Journal.Notes(ctx, step.Action); err != nil {
		return err
	}
	action, _, err := rs.Actions.Find(ctx, step.ActionKey, step.Action)
	// The stored answer is shown only if this call got it. Otherwise it may be the answer to
	// another caller, who did the action later.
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
