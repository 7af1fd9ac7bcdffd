package journal

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	idSuffix       = "/id"
	rollbackSuffix = "/rollback"
	// rollbackLeasePrefix begins the key of a record that exists only while a gateway works on a rollback.
	rollbackLeasePrefix = "rollback-lease/"
)

// Name returns what Journal.Name gives for the run's id. It works only on a head from Heads.
func (h Head) Name() string { return strings.TrimPrefix(h.Cursor.Key, headPrefix) }

// Latest returns the last limit calls of the run with a Name, oldest first. more is set if it may have older ones.
func (j *Journal) Latest(ctx context.Context, name string, limit int) (entries []Entry, more bool, _ error) {
	members, err := j.store.Range(ctx, runIndexPrefix+name, store.Page{Limit: limit + 1, Reverse: true})
	if err != nil {
		return nil, false, err
	}
	for _, m := range slices.Backward(members[:min(len(members), limit)]) {
		e, err := keyring.UnsealValue[Entry](j.keys, m.Key, m.Value)
		if err != nil {
			return nil, false, err
		}
		if !e.Marker {
			entries = append(entries, e)
		}
	}
	return entries, len(members) > limit, nil
}

// RunID is the id of a run whose records show only a part of it.
type RunID struct {
	// Whole holds a secret, and must never be shown.
	Whole    string `json:"whole"`
	Redacted string `json:"redacted"`
}

// NoteRunID returns the write that lets RunID find a run's id by its Name, to commit with Add's.
func (j *Journal) NoteRunID(e Entry, id RunID) store.Write {
	return put(j, headPrefix+e.Run+idSuffix, id)
}

// RunID returns what NoteRunID has stored for the run with a Name, or the zero RunID.
func (j *Journal) RunID(ctx context.Context, name string) (RunID, error) {
	key := headPrefix + name + idSuffix
	stored, err := store.GetOne(ctx, j.store, key)
	if err != nil || !stored.Exists() {
		return RunID{}, err
	}
	return keyring.UnsealValue[RunID](j.keys, key, stored.Value)
}

// Rollback is the last rollback that has covered a run. Its texts are redacted.
type Rollback struct {
	ID       string `json:"id"`
	Operator string `json:"operator"`
	Reason   string `json:"reason,omitempty"`
	// Time is when it began, by its gateway's clock.
	Time time.Time `json:"time"`
	// Agent is set if it was a rollback of that agent's writes, and not of the run.
	Agent string `json:"agent,omitempty"`
	// Revoked is when its run or agent had been revoked. It and Ended are on the store's clock, in Unix microseconds.
	Revoked int64 `json:"revoked,omitzero"`
	// Ended is zero while the rollback is under way, and if its gateway has died.
	Ended int64 `json:"ended,omitzero"`
	// Stopped says why it ended early. Left is set if it passed a write that it could not undo.
	Stopped string `json:"stopped,omitempty"`
	Left    bool   `json:"left,omitzero"`
}

// NoteRollback returns the write that replaces the Rollback of the run with a Name.
func (j *Journal) NoteRollback(name string, r Rollback) store.Write {
	return put(j, headPrefix+name+rollbackSuffix, r)
}

// Rollbacks returns the Rollback of each run with one of some Names, or nil for a run that has had none.
func (j *Journal) Rollbacks(ctx context.Context, names []string) ([]*Rollback, error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = headPrefix + name + rollbackSuffix
	}
	stored, err := j.store.Get(ctx, keys...)
	rollbacks := make([]*Rollback, len(names))
	for i := 0; err == nil && i < len(stored); i++ {
		if stored[i].Exists() {
			rollbacks[i], err = keyring.UnsealValue[*Rollback](j.keys, keys[i], stored[i].Value)
		}
	}
	return rollbacks, err
}

// LeaseRollback returns the write that makes IsLeased hold for a time.
func (j *Journal) LeaseRollback(id string, lease time.Duration) store.Write {
	return store.Write{Key: rollbackLeasePrefix + id, Blind: true, Token: store.NewToken(), Value: []byte{1}, TTL: lease}
}

// IsLeased reports whether the gateway of a rollback was alive within its last lease.
func (j *Journal) IsLeased(ctx context.Context, id string) (bool, error) {
	stored, err := store.GetOne(ctx, j.store, rollbackLeasePrefix+id)
	return stored.Exists(), err
}
