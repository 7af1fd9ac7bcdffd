package journal

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Undo is how to take an action back, or why that cannot be done.
type Undo struct {
	Call       *call.Side `json:"call,omitempty"`
	Lock       string     `json:"lock,omitempty"`
	Impossible string     `json:"impossible,omitempty"`
	// ReadAt is when undo.before read the state that Call restores, on the store's clock in Unix microseconds.
	ReadAt int64 `json:"read_at,omitzero"`
}

// Recovered is the result that verify or an operator gave an action, redacted.
type Recovered struct {
	// Call is the call whose lost answer it stands for.
	Call   string         `json:"call"`
	Result jsontext.Value `json:"result,omitzero"`
}

// Notes is what is known of an action beyond its calls' records. Each part is a
// record of its own, so that no writer has to read first.
type Notes struct {
	// Resolved is the outcome that an unknown action was given.
	Resolved call.Outcome
	// Undo is nil if its tool has none.
	Undo *Undo
	// UndoneBy is the call that took it back, or the operator who vouched for that.
	UndoneBy string
	// Recovered is zero if the action was given no result.
	Recovered Recovered
}

func noteKeys(action string) []string {
	return []string{"resolved/" + action, "undo/" + action, "undone/" + action, "recovered/" + action}
}

// NoteResolved returns the write that sets Notes.Resolved.
func (j *Journal) NoteResolved(action string, outcome call.Outcome) store.Write {
	return put(j, noteKeys(action)[0], outcome)
}

// NoteUndo returns the write that sets Notes.Undo.
func (j *Journal) NoteUndo(action string, undo Undo) store.Write {
	return put(j, noteKeys(action)[1], undo)
}

// NoteUndone returns the write that sets Notes.UndoneBy.
func (j *Journal) NoteUndone(action, by string) store.Write { return put(j, noteKeys(action)[2], by) }

// NoteRecovered returns the write that sets Notes.Recovered.
func (j *Journal) NoteRecovered(action string, r Recovered) store.Write {
	return put(j, noteKeys(action)[3], r)
}

// Notes returns the notes on each of some actions, in one round trip.
func (j *Journal) Notes(ctx context.Context, actions []string) ([]Notes, error) {
	var keys []string
	for _, action := range actions {
		keys = append(keys, noteKeys(action)...)
	}
	stored, err := j.store.Get(ctx, keys...)
	notes := make([]Notes, len(actions))
	for i := 0; err == nil && i < len(actions); i++ {
		notes[i], err = j.decodeNotes(keys[4*i:], stored[4*i:])
	}
	return notes, err
}

// decodeNotes takes the records under the noteKeys of one action.
func (j *Journal) decodeNotes(keys []string, stored []store.Record) (n Notes, err error) {
	if stored[0].Exists() {
		n.Resolved, err = keyring.UnsealValue[call.Outcome](j.keys, keys[0], stored[0].Value)
	}
	if err == nil && stored[1].Exists() {
		n.Undo, err = keyring.UnsealValue[*Undo](j.keys, keys[1], stored[1].Value)
	}
	if err == nil && stored[2].Exists() {
		n.UndoneBy, err = keyring.UnsealValue[string](j.keys, keys[2], stored[2].Value)
	}
	if err == nil && stored[3].Exists() {
		n.Recovered, err = keyring.UnsealValue[Recovered](j.keys, keys[3], stored[3].Value)
	}
	return n, err
}

// Commit stores notes by themselves. Most notes are instead committed together with an audit record.
func (j *Journal) Commit(ctx context.Context, writes ...store.Write) error {
	_, err := j.store.Commit(ctx, store.Batch{Writes: writes})
	return err
}
