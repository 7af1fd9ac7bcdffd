// Package journal indexes the audit log by run, so that a run can be shown and undone without
// scanning the log. A run is the calls that share a run id. For each of its actions the journal
// also keeps notes: how to undo it, whether it has been undone, and how it was resolved.
package journal

import (
	"context"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	runsIndex      = "runs"
	runIndexPrefix = "run/"
	entryPrefix    = "step/"
	headPrefix     = "run/"
	modelSuffix    = "/model"
)

// Movable names what the journal holds as history. It leaves out the notes that calls and resolutions depend on.
func Movable() store.Movable {
	return store.Movable{
		Indexes: []string{runsIndex, runIndexPrefix},
		Records: []store.RecordKind{
			{Prefix: entryPrefix},
			{Prefix: headPrefix, Rewritten: true},
			{Prefix: markerPrefix, CreateOnly: true, Group: unkeptGroup},
			{Prefix: undoPrefix},
			{Prefix: recoveredPrefix},
			{Prefix: undoTryPrefix},
			{Prefix: undoneCopyPrefix},
		},
	}
}

// A long run outlives its first entries, and must not then pass for whole. So its first call in each
// period of the retention also leaves a marker, which is kept for markerLife periods. While a run never
// pauses for a whole period, one of its markers is older than the retention as soon as any of its calls is.
const markerLife = 3

// Journal holds the runs in one store. Everything in it but markers is kept as long as the audit log.
type Journal struct {
	store      store.Store
	keys       *keyring.Keyring
	retention  time.Duration
	keepsSteps atomic.Bool
}

// New returns the journal in a store.
func New(s store.Store, k *keyring.Keyring, retention time.Duration) *Journal {
	return &Journal{store: s, keys: k, retention: retention}
}

// Entry places one call in its run.
type Entry struct {
	// Run is what Name gives for the run's id.
	Run    string `json:"run"`
	CallID string `json:"call_id"`
	Time   int64  `json:"time"` // microseconds on the store's clock
	// Caller names who may see the call's result unredacted.
	Caller string `json:"caller"`
	// Size is that of the answer that the call got, so that a reader need not load it to find out.
	// It is zero if there was none, and in format 1.
	Size int `json:"size,omitzero"`
	// Marker is set on the copy of an entry that is kept to show that the call has expired.
	Marker bool `json:"marker,omitzero"`
	// KeepsStep is set if the call must be added to the steps that conditions read, once it is done.
	KeepsStep bool `json:"keeps_step,omitzero"`
}

// Head is what a list of runs shows. Its texts are redacted.
type Head struct {
	ID    string    `json:"id"`
	Agent string    `json:"agent"`
	User  string    `json:"user"`
	Model string    `json:"model"`
	Last  time.Time `json:"last"`
	// Cursor makes Heads continue after this run. Only Heads sets it.
	Cursor store.Cursor `json:"-"`
}

// Name returns the keyed digest that stands for a run's id in the store.
func (j *Journal) Name(run string) string { return j.keys.Name("run", run) }

// NewEntry returns the entry of a call that begins now.
func (j *Journal) NewEntry(run, callID, caller string) *Entry {
	return &Entry{Run: j.Name(run), CallID: callID, Time: j.store.Now().UnixMicro(), Caller: caller, KeepsStep: j.keepsSteps.Load()}
}

// Add returns the writes that enter a call, to commit with its audit record. It sets head.Last.
func (j *Journal) Add(e Entry, head Head) []store.Write {
	head.Last = e.At().Add(-store.Lead(j.store))
	entry, last := put(j, entryKey(e.CallID), e), put(j, headPrefix+e.Run, head)
	entry.Join = []store.Place{{Index: runIndexPrefix + e.Run, Score: e.Time}}
	last.Join = []store.Place{{Index: runsIndex, Score: e.Time}}
	if j.retention <= 0 {
		return []store.Write{entry, last}
	}
	return []store.Write{entry, last, j.marker(e, entry.Join)}
}

// NoteModel returns the write that names the model which a call of a run has asked, to commit with Add's. Each
// call replaces its run's head, so the name is a record of its own.
func (j *Journal) NoteModel(e Entry, model string) store.Write {
	return put(j, headPrefix+e.Run+modelSuffix, model)
}

// marker returns a write that is applied only for a run's first call in a period.
func (j *Journal) marker(e Entry, places []store.Place) store.Write {
	w := put(j, j.markerKey(e.Run, e.At(), e.KeepsStep), Entry{CallID: e.CallID, Time: e.Time, Marker: true})
	w.Blind, w.TTL, w.Join = false, markerLife*min(j.retention, math.MaxInt64/markerLife), places
	return w
}

// Expired reports whether an entry's call began longer ago than entries are kept.
func (j *Journal) Expired(e Entry) bool {
	return j.retention > 0 && j.store.Now().Sub(e.At()) >= j.retention
}

func put[T any](j *Journal, key string, value T) store.Write {
	return store.Write{Key: key, Blind: true, Token: store.NewToken(), Value: keyring.SealValue(j.keys, key, value), TTL: j.retention}
}

// Entries lists a run's calls and markers, oldest first, in pages of size. An error is the last thing it yields.
func (j *Journal) Entries(ctx context.Context, run string, size int) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		for page := (store.Page{Limit: size}); ; {
			members, err := j.store.Range(ctx, runIndexPrefix+j.Name(run), page)
			entries := make([]Entry, len(members))
			for i := 0; err == nil && i < len(members); i++ {
				entries[i], err = keyring.UnsealValue[Entry](j.keys, members[i].Key, members[i].Value)
			}
			if !yield(entries, err) || err != nil || len(members) < size {
				return
			}
			page.After = members[size-1].Cursor
		}
	}
}

// Heads returns up to limit runs, the last active first, and the cursor of the
// rest, which is zero at the end.
func (j *Journal) Heads(ctx context.Context, after store.Cursor, limit int) ([]Head, store.Cursor, error) {
	members, err := j.store.Range(ctx, runsIndex, store.Page{After: after, Limit: limit, Reverse: true})
	heads := make([]Head, len(members))
	for i := 0; err == nil && i < len(members); i++ {
		heads[i], err = keyring.UnsealValue[Head](j.keys, members[i].Key, members[i].Value)
		heads[i].Cursor = members[i].Cursor
	}
	if err == nil {
		err = j.addModels(ctx, heads, members)
	}
	if err != nil || len(members) < limit {
		return heads, store.Cursor{}, err
	}
	return heads, members[limit-1].Cursor, nil
}

// addModels gives each head that names no model the one from NoteModel, if there is one.
func (j *Journal) addModels(ctx context.Context, heads []Head, members []store.Member) error {
	keys := make([]string, len(members))
	for i, m := range members {
		keys[i] = m.Key + modelSuffix
	}
	stored, err := j.store.Get(ctx, keys...)
	for i := 0; err == nil && i < len(stored); i++ {
		if heads[i].Model == "" && stored[i].Exists() {
			heads[i].Model, err = keyring.UnsealValue[string](j.keys, keys[i], stored[i].Value)
		}
	}
	return err
}

// At returns when the call began, on the store's clock.
func (e Entry) At() time.Time { return time.UnixMicro(e.Time).UTC() }
