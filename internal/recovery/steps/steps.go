// Package steps keeps what each run has done, for the conditions that read the variable steps.
//
// A run's steps are one log in the store. An entry says that a step is done, that it is in doubt, or that
// it has been undone. The store orders the entries, whichever gateways write them, so a gateway that holds a
// run in memory reads only the entries after the last one that it has. An entry may be stored twice.
//
// A list of steps is never partial in silence. If steps have expired, or were made under a config that
// keeps none, a record beside the log says so, and is read at the same time.
//
// Entries hold arguments and results unredacted. They are sealed, and go to no one but conditions.
// Everywhere in this package a run is the journal's keyed digest of its name.
package steps

import (
	"context"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// maxInline is the most content that an entry holds itself, in bytes. Larger content is a record of its
// own, which is fetched only if a condition reads it.
const maxInline = 8 << 10

// Options configures Steps.
type Options struct {
	Store store.Store
	Keys  *keyring.Keyring
	Log   *slog.Logger
	// Keep returns how long a run's steps are kept after its last one.
	Keep func() time.Duration
	// Retention is how long a step of a run that never pauses is kept, unless Keep is longer.
	Retention time.Duration
	// Unkept returns the keys of which one exists if a run has made calls whose steps were not kept.
	Unkept func(run string) []string
}

// Steps holds the steps of all runs in one store. It is safe for concurrent use.
type Steps struct {
	options Options
	store   store.Store
	keys    *keyring.Keyring
	cache   *cache
}

// New returns the steps in a store. They expire only while Run is running on some gateway.
func New(o Options) *Steps {
	return &Steps{options: o, store: o.Store, keys: o.Keys, cache: newCache()}
}

// Call is a call that becomes a step if its tool carries it out. It can be stored as JSON.
type Call struct {
	Run string `json:"run"`
	// Step has no result yet, and its Content is nil if no condition would read it.
	Step expr.Step `json:"step"`
}

// Ending says what has become of a Call.
type Ending struct {
	// ID is the step's. ActionKey is where the store keeps its action, if it has one.
	ID, ActionKey string
	// InDoubt is set if the call may or may not have been carried out. Otherwise it is done.
	InDoubt bool
	// Result is the tool's own answer, decompressed, or nil.
	Result []byte
	// Saw is the Position of the View by which the call was allowed, or zero.
	Saw store.Position
}

type event string

const (
	// ended adds a step, or tells more of one.
	ended event = "ended"
	// withdrawn takes back the entry that has the same Report.
	withdrawn event = "withdrawn"
	// undone removes a step for good.
	undone event = "undone"
)

// entry is one entry of a run's log.
type entry struct {
	Event event     `json:"event"`
	Step  expr.Step `json:"step"`
	// Report tells this entry from others about the same step.
	Report    string         `json:"report,omitempty"`
	ActionKey string         `json:"action_key,omitempty"`
	HasResult bool           `json:"has_result,omitzero"`
	Saw       store.Position `json:"saw,omitzero"`
}

func logName(run string) string { return "steps/" + run }

// Report is the batch that tells a run of one ending.
type Report struct {
	store.Batch
	run, step, id string
}

// Report returns what to commit so that a call's run learns how it has ended.
func (s *Steps) Report(c Call, end Ending) Report {
	e := entry{Event: ended, Step: c.Step, Report: call.NewID("report"), Saw: end.Saw}
	e.Step.ID, e.Step.InDoubt = end.ID, end.InDoubt
	if end.InDoubt {
		e.ActionKey = end.ActionKey
	}
	var apart []store.Write
	if asked := c.Step.Content; asked != nil {
		content := &expr.Content{Method: asked.Method, Params: asked.Params, Query: asked.Query, Args: asked.Args, Form: asked.Form, Result: end.Result}
		e.Step.Content, e.HasResult = content, end.Result != nil
		if sizeOf(content) > maxInline {
			key := "steps/content/" + e.Report
			e.Step.Content, e.Step.ContentKey = nil, key
			apart = []store.Write{{Key: key, Blind: true, Token: store.NewToken(), Value: keyring.SealValue(s.keys, key, content), TTL: s.options.Keep()}}
		}
	}
	batch := s.batch(c.Run, e)
	batch.Writes = append(batch.Writes, apart...)
	return Report{Batch: batch, run: c.Run, step: end.ID, id: e.Report}
}

// Commit stores a report by itself. Most are instead stored with their call's audit record.
func (s *Steps) Commit(ctx context.Context, r Report) error {
	_, err := s.store.Commit(ctx, r.Batch)
	return err
}

// Withdraw takes back a report that a step is done. Unless another says so too, the step is in doubt again.
func (s *Steps) Withdraw(ctx context.Context, r Report) error {
	_, err := s.store.Commit(ctx, s.batch(r.run, entry{Event: withdrawn, Step: expr.Step{ID: r.step}, Report: r.id}))
	return err
}

// Undo removes a step from a run. It is safe to repeat.
func (s *Steps) Undo(ctx context.Context, run, step string) error {
	_, err := s.store.Commit(ctx, s.batch(run, entry{Event: undone, Step: expr.Step{ID: step}}))
	return err
}

// batch returns an entry together with the reminder to expire it.
func (s *Steps) batch(run string, e entry) store.Batch {
	log := logName(run)
	return store.Batch{
		Appends: []store.Append{{Log: log, Data: keyring.SealValue(s.keys, log, e)}},
		Writes:  []store.Write{s.remindAfterKeep(run, s.store.Now())},
	}
}

// sizeOf returns how many bytes of text a content has. It may be nil.
func sizeOf(c *expr.Content) int {
	if c == nil {
		return 0
	}
	size := len(c.Method) + len(c.Query) + len(c.Args) + len(c.Result)
	for name, value := range c.Params {
		size += len(name) + len(value)
	}
	return size
}
