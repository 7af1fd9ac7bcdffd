package audit

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/store"
)

// Period is the time from Since up to, but not including, Until, on this gateway's clock. A zero
// time leaves that end open.
type Period struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// IsWhole reports whether both ends are open.
func (p Period) IsWhole() bool { return p.Since.IsZero() && p.Until.IsZero() }

// times are the fields of a record that say when it began.
type times struct {
	Time      time.Time `json:"time"`
	Since     time.Time `json:"since"`
	StoreTime int64     `json:"store_time"`
}

func timesOf(r Record) times {
	t := times{Time: r.Time, Since: r.Since}
	if r.Call != nil {
		t.StoreTime = r.StoreTime
	}
	return t
}

// longestLag returns the Lag of a chain's head after it has stored items at a position.
func (w *writer) longestLag(items []*item, position store.Position) store.Position {
	lag := max(w.head.Lag, 1)
	for _, it := range items {
		began := store.Position(it.times.StoreTime)
		if began == 0 {
			began = store.PositionAt(w.log.store.TimeOf(cmp.Or(it.times.Since, it.times.Time)))
		}
		lag = max(lag, position-began)
	}
	return lag
}

// window finds the records of a Period in the log. lead is how far the store's clock is ahead of this gateway's.
type window struct {
	Period
	lead time.Duration
}

func (l *Log) window(p Period) window {
	now := time.Now()
	return window{p, l.store.TimeOf(now).Sub(now)}
}

// first returns a position below which no record of the period is stored.
func (w window) first() store.Position {
	if w.Since.IsZero() {
		return 0
	}
	return max(store.PositionAt(w.Since.Add(w.lead-floorSlack)), 0)
}

// last returns a position above which the chain with this head has no record of the period. A call is
// recorded when it ends, which may be long after the period.
func (w window) last(h head) store.Position {
	if w.Until.IsZero() || h.Lag == 0 {
		return math.MaxInt64
	}
	return store.PositionAt(w.Until.Add(w.lead+floorSlack)) + h.Lag
}

// wants reports whether a batch has a record of the period, or a line of which that cannot be told.
func (w window) wants(batch []byte) bool {
	if w.IsWhole() {
		return true
	}
	for text := range bytes.Lines(batch) {
		var t times
		if json.Unmarshal(text, &t, lenient) != nil || w.holds(t) {
			return true
		}
	}
	return false
}

// holds reports whether a record began in the period. A count does if its refusals overlap it.
func (w window) holds(t times) bool {
	last := Record{Time: t.Time, Call: &Call{StoreTime: t.StoreTime}}.localTime(w.lead)
	return !last.Before(w.Since) && (w.Until.IsZero() || cmp.Or(t.Since, last).Before(w.Until))
}
