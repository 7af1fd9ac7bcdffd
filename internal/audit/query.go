package audit

import (
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Query selects calls. A zero field selects all.
type Query struct {
	Agent, User, Run, Upstream, Tool string
	Outcome                          call.Outcome
	// Action is the id of an action's first call, and selects all the calls of that action.
	Action string
	// Value selects the calls that have exactly this value as their id, their path or a segment of it, a query
	// value, their idempotency key, their approval, or a short value in their arguments or result. Filter finds it
	// in what was cut from a record only if the record has that as Uncut.
	Value string
	// Since is on this gateway's clock.
	Since time.Time
	// Limit is 50 if zero, and 1000 at most.
	Limit  int
	Cursor string
	// Counts selects the records of TypeCount too.
	Counts bool
	// Where, if it is not nil, must hold as well.
	Where func(*Call) bool
}

// StoreTime returns the Call.StoreTime of a call that began at t on this gateway's clock.
func (l *Log) StoreTime(t time.Time) int64 { return l.store.TimeOf(t).UnixMicro() }

// Began returns when a call began on the store's clock, by which the calls of all gateways can be
// put in order. A record that does not say gives its own Time.
func (r Record) Began() time.Time {
	if r.Call == nil || r.StoreTime == 0 {
		return r.Time
	}
	return time.UnixMicro(r.StoreTime)
}

// Filter returns a function that reports whether a record is a call, an intent or a count that the
// query selects.
func (l *Log) Filter(q Query) func(Record) bool {
	selects := l.filterFields(q)
	if q.Value == "" {
		return selects
	}
	return func(r Record) bool { return selects(r) && r.has(q.Value) }
}

// filterFields is Filter without the query's value.
func (l *Log) filterFields(q Query) func(Record) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	now := time.Now()
	lead := l.store.TimeOf(now).Sub(now)
	return func(r Record) bool {
		return (r.Type == TypeCall || r.Type == TypeIntent || r.Type == TypeCount && q.Counts) && r.Call != nil &&
			is(q.Agent, r.Agent) && is(q.User, r.User) && is(q.Run, r.Run) && is(q.Action, r.Action) &&
			is(q.Upstream, r.Upstream) && is(q.Tool, r.Tool) && is(string(q.Outcome), string(r.Outcome)) &&
			!r.localTime(lead).Before(q.Since) && (q.Where == nil || q.Where(r.Call))
	}
}

// localTime returns when a call began on this gateway's clock, which the store's is ahead of by
// lead. It corrects the record's Time by whole seconds, so where the gateways' clocks agree it is
// exactly the time that an operator sees in the record.
func (r Record) localTime(lead time.Duration) time.Time {
	if r.StoreTime == 0 {
		return r.Time
	}
	return r.Time.Add((r.Began().Sub(r.Time) - lead).Round(time.Second))
}

// floor returns a position below which the log has no call that began since t on this gateway's clock.
func (cs chains) floor(t time.Time) store.Position {
	if t.IsZero() {
		return 0
	}
	return store.PositionAt(cs.store.TimeOf(t).Add(-floorSlack))
}

// floorSlack covers the rounding in localTime, and the records that have no StoreTime.
const floorSlack = time.Minute
