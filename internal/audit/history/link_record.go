package history

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
)

const linkKey = "history:database"

// linkState is what Redis knows of its database. It holds only an id and numbers, so it is not sealed.
type linkState struct {
	// ID is empty if no database is attached.
	ID    string `json:"id,omitempty"`
	Moves int64  `json:"moves,omitzero"`
	// Lost is when a part of the history was last lost or given up, on the store's clock.
	Lost time.Time `json:"lost,omitzero"`

	token store.Token
}

func (s linkState) attached() bool { return s.ID != "" }

// detached reports whether an operator has ended the use of a database.
func (s linkState) detached() bool { return s.ID == "" && s.token != store.Absent }

func (s linkState) identity() postgres.Identity { return postgres.Identity{ID: s.ID, Moves: s.Moves} }

// linkRecord reads and writes the linkState, and remembers the last one that it saw.
type linkRecord struct {
	store store.Store

	mu    sync.Mutex
	state linkState
	// asked is a time at which the state was still so, and since one at which it already had its ID.
	asked, since time.Time
}

func (r *linkRecord) load(ctx context.Context) (state linkState, _ error) {
	asked := time.Now()
	record, err := store.GetOne(ctx, r.store, linkKey)
	if err != nil {
		return state, err
	}
	if record.Exists() {
		if err := json.Unmarshal(record.Value, &state); err != nil {
			return state, fmt.Errorf("the record %s: %w", linkKey, err)
		}
	}
	state.token = record.Token
	r.remember(state, asked)
	return state, nil
}

// save replaces old with next, and reports false if the record has changed since.
func (r *linkRecord) save(ctx context.Context, old, next linkState) (bool, error) {
	value, err := json.Marshal(next)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	next.token = store.NewToken()
	result, err := store.Swap(ctx, r.store, store.Write{Key: linkKey, If: old.token, Token: next.token, Value: value})
	if result.Applied {
		r.remember(next, asked)
	}
	return result.Applied, err
}

// update saves what change makes of the state, unless it returns false. It starts again after a conflict.
func (r *linkRecord) update(ctx context.Context, change func(*linkState) bool) (changed bool, _ error) {
	for {
		old, err := r.load(ctx)
		next := old
		if err != nil || !change(&next) {
			return false, err
		}
		if saved, err := r.save(ctx, old, next); saved || err != nil {
			return saved, err
		}
	}
}

func (r *linkRecord) remember(state linkState, asked time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if asked.Before(r.asked) {
		return
	}
	if state.ID != r.state.ID {
		r.since = time.Now()
	}
	r.state, r.asked = state, asked
}

func (r *linkRecord) last() linkState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// recent returns a state that is at most trustTime old.
func (r *linkRecord) recent(ctx context.Context) (linkState, error) {
	r.mu.Lock()
	state, age := r.state, time.Since(r.asked)
	r.mu.Unlock()
	if age < trustTime {
		return state, nil
	}
	return r.load(ctx)
}

// knownToAll reports whether a database has been attached for so long that no gateway trusts an older state.
func (r *linkRecord) knownToAll() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.attached() && time.Since(r.since) > trustTime
}
