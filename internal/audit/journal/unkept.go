package journal

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store/keyring"
)

// The steps that conditions read are kept only while a config has such a condition. A call whose step is
// kept leaves its marker under another key. So a marker under the plain key shows that a run has calls which
// the steps know nothing of, and that costs a config without conditions on steps no write at all.

const (
	markerPrefix = "marker/"
	keptSuffix   = "/kept"
)

// SetKeepsSteps sets KeepsStep in the entries that are made from now on.
func (j *Journal) SetKeepsSteps(keeps bool) { j.keepsSteps.Store(keeps) }

func (j *Journal) markerKey(run string, at time.Time, keepsStep bool) string {
	key := markerPrefix + run + "/" + strconv.FormatInt(at.Truncate(j.retention).UnixMicro(), 10)
	if keepsStep {
		key += keptSuffix
	}
	return key
}

// UnkeptKeys returns the keys of which one exists if a run has a call without KeepsStep. run is what Name gives.
func (j *Journal) UnkeptKeys(run string) (keys []string) {
	for at := j.store.Now(); len(keys) <= markerLife; at = at.Add(-j.retention) {
		keys = append(keys, j.markerKey(run, at, false))
	}
	return keys
}

// unkeptGroup returns the period of a marker that UnkeptKeys can name, or else "". Calls look for those markers
// and nearly always find none, which Redis must be able to tell them even if markers move.
func unkeptGroup(key string) string {
	if strings.HasSuffix(key, keptSuffix) {
		return ""
	}
	return "unkept" + key[strings.LastIndexByte(key, '/'):]
}

// Find returns the entries of those calls that have one.
func (j *Journal) Find(ctx context.Context, callIDs ...string) (entries []Entry, _ error) {
	keys := make([]string, len(callIDs))
	for i, id := range callIDs {
		keys[i] = entryKey(id)
	}
	stored, err := j.store.Get(ctx, keys...)
	for i := 0; err == nil && i < len(stored); i++ {
		if stored[i].Exists() {
			var e Entry
			e, err = keyring.UnsealValue[Entry](j.keys, keys[i], stored[i].Value)
			entries = append(entries, e)
		}
	}
	return entries, err
}

func entryKey(callID string) string { return entryPrefix + callID }
