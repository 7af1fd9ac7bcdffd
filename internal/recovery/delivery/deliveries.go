package delivery

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// ErrNoCall means that the store no longer has a delivery's call.
var ErrNoCall = errors.New("its stored call is gone")

// Courier is the part of the gateway that sends stored calls, and knows their actions.
type Courier interface {
	// Serves reports whether this gateway can send to an upstream at present.
	Serves(upstream string) bool
	// Try makes one try at a queued delivery. It must send nothing unless NoteSending has succeeded.
	Try(ctx context.Context, d *Delivery) Verdict
	// Check says what has become of a delivery's action. It sends nothing.
	Check(ctx context.Context, d *Delivery) (Verdict, error)
	// Withdraw takes back the approval that has made a queued delivery, if one has, so that its agent cannot use that
	// either. Check then reports the delivery as cancelled. Withdraw returns ErrSending while a call has the approval.
	Withdraw(ctx context.Context, d *Delivery, operator, reason string) error
	// Close frees the action of a delivery that has ended, and returns the writes of its event. It must be safe to repeat.
	Close(ctx context.Context, d *Delivery) ([]store.Write, error)
}

// Verdict is what a Courier has found out about a delivery.
type Verdict struct {
	// State is the delivery's next state. If it is empty, the state stays.
	State State
	// Outcome is needed only where the state does not imply it.
	Outcome call.Outcome
	// Detail replaces the delivery's, unless it is empty.
	Detail string
	// Operator is who has cancelled it.
	Operator string
	// Wait is the least time before the next try.
	Wait time.Duration
	Tool Health
}

// Health is what a try has shown about its tool.
type Health int

const (
	// Unasked means that the try did not get as far as the tool.
	Unasked Health = iota
	// Up means that the tool has given an answer of its own.
	Up
	// Away means that the tool cannot be reached, is failing, or says to wait.
	Away
)

// Deliveries is one gateway's access to the deliveries in a store. It is safe for concurrent use.
type Deliveries struct {
	records records
	census  *census
	courier Courier
	log     *slog.Logger
	wake    chan struct{}
}

// New returns the deliveries of a store. Those that have ended are kept for retention. Run must be running
// while they are used.
func New(s store.Store, k *keyring.Keyring, courier Courier, retention time.Duration, log *slog.Logger) *Deliveries {
	rs := records{store: s, keys: k, retention: retention}
	return &Deliveries{records: rs, census: newCensus(rs), courier: courier, log: log, wake: make(chan struct{}, 1)}
}

// Now is the time on the store's clock.
func (ds *Deliveries) Now() time.Time { return ds.records.store.Now() }

// ScopeOf returns the scope of a run, an agent and a user, any of which may be empty.
func (ds *Deliveries) ScopeOf(run, agent, user string) Scope {
	digest := func(kind, name string) string {
		if name == "" {
			return ""
		}
		return ds.records.keys.Name("delivery scope", kind, name)
	}
	return Scope{Run: digest("run", run), Agent: digest("agent", agent), User: digest("user", user)}
}

// ScopeOfCall returns the whole scope of a call.
func (ds *Deliveries) ScopeOfCall(c *call.Call) Scope {
	scope := ds.ScopeOf(c.Run, c.Caller.Agent, c.Caller.User)
	if c.Sets != "" {
		scope.Object = ds.records.keys.Name("delivery scope", "object", c.Upstream, c.Sets)
	}
	return scope
}

// Add stores a new delivery, which is first tried after wait. It returns ErrFull if its agent or its upstream has
// used up its share of the bounds. After any other error the delivery may have been stored.
func (ds *Deliveries) Add(ctx context.Context, d Delivery, c *Call, wait time.Duration, bounds Bounds) error {
	last, err := ds.records.lastBefore(ctx, &d)
	if err != nil {
		return err
	}
	ds.begin(&d, wait)
	if last != nil && !d.Queued.After(last.Queued) { // two gateways read the store's clock a little differently
		d.Queued = last.Queued.Add(time.Microsecond)
	}
	writes := ds.records.create(&d, c)
	if err := ds.census.admit(ctx, &d, bounds); err != nil {
		return err
	}
	if _, err := ds.records.store.Commit(ctx, store.Batch{Writes: writes}); err != nil {
		return err
	}
	if last != nil {
		d.token = writes[len(writes)-1].Token
		_, _ = ds.records.stepBehind(ctx, &d) // otherwise that happens when it is due
	}
	return nil
}

// Writes returns the writes of a new delivery that is due at once, whatever the bounds. They change nothing if a
// delivery has its id. Commit them together with the change that calls for it, and then call Wake.
func (ds *Deliveries) Writes(d Delivery, c *Call) []store.Write {
	ds.begin(&d, 0)
	return ds.records.create(&d, c)
}

func (ds *Deliveries) begin(d *Delivery, wait time.Duration) {
	d.State, d.Outcome, d.Queued = Queued, call.Pending, ds.Now().Truncate(time.Microsecond)
	d.Due = d.Queued.Add(wait)
}

// Wake makes Run look for deliveries that are due now, instead of at its next poll.
func (ds *Deliveries) Wake() { signal(ds.wake) }

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Get returns the delivery with an id, or nil if there is none.
func (ds *Deliveries) Get(ctx context.Context, id string) (*Delivery, error) {
	return ds.records.load(ctx, id)
}

// GetAll returns those of some deliveries that exist, by their ids, in one round trip.
func (ds *Deliveries) GetAll(ctx context.Context, ids []string) (map[string]*Delivery, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = recordKey(id)
	}
	stored, err := ds.records.store.Get(ctx, keys...)
	found := map[string]*Delivery{}
	for i := 0; err == nil && i < len(ids); i++ {
		if stored[i].Exists() {
			found[ids[i]], err = ds.records.decode(keys[i], stored[i])
		}
	}
	return found, err
}

// List yields the open deliveries of a scope, oldest first. An error is the last thing that it yields.
func (ds *Deliveries) List(ctx context.Context, scope Scope, after store.Cursor) iter.Seq2[*Delivery, error] {
	index := openIndex
	if scope.Run != "" {
		index = runIndex(scope)
	}
	return func(yield func(*Delivery, error) bool) {
		for d, err := range ds.records.members(ctx, index, store.Page{After: after, Limit: pageSize}) {
			if (err != nil || d.State.Open() && scope.covers(d.Scope)) && !yield(d, err) {
				return
			}
		}
	}
}

// Lengths returns how many deliveries each upstream has. Those that other gateways have just added or ended may
// not be counted yet.
func (ds *Deliveries) Lengths(ctx context.Context) map[string]int64 { return ds.census.lengths(ctx) }

// Call returns a delivery's stored call, or ErrNoCall.
func (ds *Deliveries) Call(ctx context.Context, d *Delivery) (*Call, error) {
	stored, err := store.GetOne(ctx, ds.records.store, callKey(d.ID))
	if err != nil {
		return nil, err
	}
	if !stored.Exists() {
		return nil, ErrNoCall
	}
	return keyring.UnsealValue[*Call](ds.records.keys, callKey(d.ID), stored.Value)
}

// NoteAction gives a queued delivery that has no action the one that has been queued for it. It reports whether the
// delivery has that action now.
func (ds *Deliveries) NoteAction(ctx context.Context, id, action, actionKey string) (bool, error) {
	for {
		d, err := ds.records.load(ctx, id)
		if d == nil || d.State != Queued || d.Action != "" {
			return d != nil && d.Action == action, err
		}
		next := *d
		next.Action, next.ActionKey = action, actionKey
		if err := ds.records.replace(ctx, d, next); !errors.Is(err, errChanged) {
			return err == nil, err
		}
	}
}

// NoteSending moves a queued delivery to Sending, for the call that holds its action's claim. It fails if the
// delivery has changed since it was read, as when it was cancelled.
func (ds *Deliveries) NoteSending(ctx context.Context, d *Delivery, callID, action, actionKey string) error {
	next := *d
	next.State, next.Due, next.Tries = Sending, ds.Now().Add(firstPause), d.Tries+1
	next.SentBy, next.Action, next.ActionKey = callID, action, actionKey
	return ds.records.replace(ctx, d, next)
}
