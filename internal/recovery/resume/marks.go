package resume

import (
	"context"

	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A launch that is live sends a DELETE again, but is given the answer of an earlier launch's create. That answer is
// false if the DELETE has removed what the create made. So a launch's writes leave marks, as package
// idempotency's do. Those end with a window, and these last as long as the answers.

// storedMark is the last mark of a topic, and the number of the launch that left it.
type storedMark struct {
	guess.Mark `json:",inline"`
	Launch     int64 `json:"launch"`
}

// Marks are those of a launch's run at one place. The place is equal for writes that can take each other back.
type Marks struct {
	Launch *Launch
	Place  string
}

func (m Marks) key(topic string) string {
	return m.Launch.scope.key("mark", m.Launch.keys.Name("mark of a launch", m.Place, topic))
}

// Note returns the writes that store the marks of a done write.
func (m Marks) Note(marks []guess.Mark) (writes []store.Write) {
	l := m.Launch
	for _, mark := range marks {
		key := m.key(mark.Topic)
		value := keyring.SealValue(l.keys, key, storedMark{mark, l.head.Number})
		writes = append(writes, put(key, value, store.Place{Index: l.scope.launchIndex(l.head.Number)}))
	}
	return writes
}

// WentLiveSince reports whether a launch that has not asked for an entry has sent a write.
func (l *Launch) WentLiveSince(e *Entry) bool {
	return e.Seen < l.head.Floor || l.head.Live && e.Seen < l.head.Number
}

// IsTakenBack reports whether a launch whose number is above after has taken back the entry's write, which done describes.
func (m Marks) IsTakenBack(ctx context.Context, e *Entry, after int64, done guess.Done) (bool, error) {
	l := m.Launch
	var keys []string
	for _, topic := range done.Topics() {
		keys = append(keys, m.key(topic))
	}
	if len(keys) == 0 {
		return false, nil
	}
	stored, err := l.store.Get(ctx, keys...)
	if err != nil {
		return false, err
	}
	for i, record := range stored {
		// A write that was still running may have had its effect after the one that left the mark.
		if !record.Exists() || record.Time.UnixMicro() < e.Ended {
			continue
		}
		mark, err := keyring.UnsealValue[storedMark](l.keys, keys[i], record.Value)
		if err != nil {
			return false, err
		}
		if mark.Topic = done.Topics()[i]; mark.Launch > after && done.TakenBackBy(mark.Mark) {
			return true, nil
		}
	}
	return false, nil
}
