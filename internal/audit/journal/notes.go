package journal

import (
	"context"
	"time"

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

// UndoTry is the last call that was to take an action back, as it was recorded. An undo is an action
// itself, so one that was pending or unknown may have been settled since.
type UndoTry struct {
	Call      string       `json:"call"`
	Outcome   call.Outcome `json:"outcome"`
	Action    string       `json:"action,omitempty"`
	ActionKey string       `json:"action_key,omitempty"`
}

// The prefixes of the notes. The first three are rare, and calls and resolutions read them, so they never move to PostgreSQL.
const (
	resolvedPrefix     = "resolved/"
	undonePrefix       = "undone/"
	resolvedUndoPrefix = "resolved-undo/"
	undoPrefix         = "undo/"
	recoveredPrefix    = "recovered/"
	undoTryPrefix      = "undo-try/"
	undoneCopyPrefix   = "undone-copy/"
)

// Notes is what is known of an action beyond its calls' records. Each part is a
// record of its own, so that no writer has to read first.
type Notes struct {
	// Resolved is the outcome that the action came to after its first call was recorded.
	Resolved call.Outcome
	// Undo is nil if its tool has none.
	Undo *Undo
	// UndoneBy is the call that took it back, or the operator who vouched for that.
	UndoneBy string
	// Recovered is zero if the action was given no result.
	Recovered Recovered
	// UndoTry is zero if no rollback has tried to take it back.
	UndoTry UndoTry
}

// NoteResolved returns the write that sets Notes.Resolved.
func (j *Journal) NoteResolved(action string, outcome call.Outcome) store.Write {
	return put(j, resolvedPrefix+action, outcome)
}

// NoteUndo returns the write that sets Notes.Undo, for the call that has done an action.
func (j *Journal) NoteUndo(action string, undo Undo) store.Write {
	return put(j, undoPrefix+action, undo)
}

// NoteResolvedUndo returns the write that sets Notes.Undo, for a resolution. If NoteUndo has set it too, this one
// counts only if it is the later of the two, and the other cannot be sent.
func (j *Journal) NoteResolvedUndo(action string, undo Undo) store.Write {
	return put(j, resolvedUndoPrefix+action, undo)
}

// NoteUndone returns the write that sets Notes.UndoneBy.
func (j *Journal) NoteUndone(action, by string) store.Write { return put(j, undonePrefix+action, by) }

// CopyUndone returns the write to commit with NoteUndone's. An action's Undo moves to PostgreSQL, and so outlives a
// loss of Redis. This copy moves too, so that the Undo is not sent again after such a loss.
func (j *Journal) CopyUndone(action, by string) store.Write {
	return put(j, undoneCopyPrefix+action, by)
}

// NoteRecovered returns the write that sets Notes.Recovered.
func (j *Journal) NoteRecovered(action string, r Recovered) store.Write {
	return put(j, recoveredPrefix+action, r)
}

// NoteUndoTry returns the write that sets Notes.UndoTry.
func (j *Journal) NoteUndoTry(action string, try UndoTry) store.Write {
	return put(j, undoTryPrefix+action, try)
}

// Notes returns the notes on each of some actions, in one round trip to each store.
func (j *Journal) Notes(ctx context.Context, actions []string) ([]Notes, error) {
	return j.readNotes(ctx, actions, resolvedPrefix, undoneCopyPrefix, undonePrefix, undoPrefix, resolvedUndoPrefix, recoveredPrefix, undoTryPrefix)
}

// LiveNotes returns those notes on an action that need no PostgreSQL: Resolved, UndoneBy, and the Undo of a resolution.
func (j *Journal) LiveNotes(ctx context.Context, action string) (Notes, error) {
	notes, err := j.readNotes(ctx, []string{action}, resolvedPrefix, undonePrefix, resolvedUndoPrefix)
	return notes[0], err
}

func (j *Journal) readNotes(ctx context.Context, actions []string, prefixes ...string) ([]Notes, error) {
	keys := make([]string, 0, len(actions)*len(prefixes))
	for _, action := range actions {
		for _, prefix := range prefixes {
			keys = append(keys, prefix+action)
		}
	}
	stored, err := j.store.Get(ctx, keys...)
	notes := make([]Notes, len(actions))
	for i := 0; err == nil && i < len(actions); i++ {
		notes[i], err = j.decodeNotes(actions[i], prefixes, stored[i*len(prefixes):])
	}
	return notes, err
}

// decodeNotes takes the records that an action has under some prefixes, with undoPrefix before resolvedUndoPrefix.
func (j *Journal) decodeNotes(action string, prefixes []string, stored []store.Record) (n Notes, err error) {
	var undoWritten time.Time
	for i := 0; err == nil && i < len(prefixes); i++ {
		if !stored[i].Exists() {
			continue
		}
		switch key, value := prefixes[i]+action, stored[i].Value; prefixes[i] {
		case resolvedPrefix:
			n.Resolved, err = keyring.UnsealValue[call.Outcome](j.keys, key, value)
		case undonePrefix, undoneCopyPrefix:
			n.UndoneBy, err = keyring.UnsealValue[string](j.keys, key, value)
		case recoveredPrefix:
			n.Recovered, err = keyring.UnsealValue[Recovered](j.keys, key, value)
		case undoTryPrefix:
			n.UndoTry, err = keyring.UnsealValue[UndoTry](j.keys, key, value)
		case undoPrefix, resolvedUndoPrefix:
			if n.Undo == nil || n.Undo.Call == nil && stored[i].Time.After(undoWritten) {
				n.Undo, err = keyring.UnsealValue[*Undo](j.keys, key, value)
				undoWritten = stored[i].Time
			}
		}
	}
	return n, err
}

// Commit stores notes by themselves. Most notes are instead committed together with an audit record.
func (j *Journal) Commit(ctx context.Context, writes ...store.Write) error {
	_, err := j.store.Commit(ctx, store.Batch{Writes: writes})
	return err
}
