// Package forecast says when, at the present rate, a store will be full before retention frees it.
package forecast

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	sampleEvery = 2500 * time.Millisecond
	// A warning that still holds is repeated after repeatEvery. One that gets more urgent is given at once.
	repeatEvery = 24 * time.Hour
	// lookEvery is how long the time of the oldest record is reused.
	lookEvery = time.Minute
)

// Options configures a Watcher.
type Options struct {
	Store store.Store
	// Retention returns for how long the store keeps what it is given now.
	Retention func() time.Duration
	// Oldest returns when the oldest audit record was stored, on the store's clock. It may be nil.
	Oldest func(context.Context) (time.Time, error)
	// Advice says what an operator can do.
	Advice string
	// Announce queues the event of a warning. Of all the gateways that share the store, one calls it.
	Announce func(ctx context.Context, summary string) error
	Log      *slog.Logger
}

// Forecast is how a store stands.
type Forecast struct {
	// Space is zero if the store does not tell.
	store.Space
	// FullIn is the number of seconds until the store is full, or +Inf if retention will free it in time.
	FullIn float64

	rate   float64
	window time.Duration // over which rate was measured
}

// Watcher follows the size of one store.
type Watcher struct {
	o      Options
	latest atomic.Pointer[Forecast]

	// Only Run uses these.
	trends           []trend
	oldest, lookedAt time.Time
	// warned has, for each window, when its growth was last warned of.
	warned map[time.Duration]time.Time
}

// New returns a watcher that does nothing until Run is called.
func New(o Options) *Watcher {
	w := &Watcher{o: o, warned: map[time.Duration]time.Time{}}
	for _, window := range windows {
		w.trends = append(w.trends, trend{window: window})
	}
	w.latest.Store(&Forecast{FullIn: math.Inf(1)})
	return w
}

// Latest returns the last forecast that Run has made.
func (w *Watcher) Latest() Forecast { return *w.latest.Load() }

// Run makes a forecast every few seconds, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for {
		if space := w.o.Store.Space(); space != (store.Space{}) {
			f := w.forecast(ctx, space)
			w.latest.Store(&f)
			if !math.IsInf(f.FullIn, 1) {
				w.warn(ctx, f)
			}
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// forecast goes by the shortest window whose growth would fill the store.
func (w *Watcher) forecast(ctx context.Context, space store.Space) Forecast {
	for i := range w.trends {
		w.trends[i].add(sample{time.Now(), space.Used})
	}
	for _, t := range w.trends {
		rate := t.rate()
		if rate <= 0 {
			continue
		}
		f := Forecast{Space: space, FullIn: float64(max(space.Free, 0)) / rate, rate: rate, window: t.window}
		if f.FullIn < reach*t.window.Seconds() && !w.freedInTime(ctx, f) {
			return f
		}
	}
	return Forecast{Space: space, FullIn: math.Inf(1)}
}

// freedInTime reports whether the growth ends before the store is full. It ends within one retention period,
// since by then as much expires as is added.
func (w *Watcher) freedInTime(ctx context.Context, f Forecast) bool {
	retention := w.o.Retention()
	if f.FullIn > retention.Seconds() {
		return true
	}
	if f.rate*retention.Seconds() > float64(f.Used+f.Free) {
		return false
	}
	// A whole period at this rate fits. That is enough if nothing expires yet, so that the rate is all that is
	// being added, and if the store lasts until the first records do expire.
	if w.o.Oldest != nil && time.Since(w.lookedAt) >= lookEvery {
		w.oldest, _ = w.o.Oldest(ctx) // without it, the warning errs on the safe side
		w.lookedAt = time.Now()
	}
	untilFirst := w.oldest.Add(retention).Sub(w.o.Store.Now())
	return untilFirst > 0 && f.FullIn > untilFirst.Seconds()
}

func (w *Watcher) warn(ctx context.Context, f Forecast) {
	for window, at := range w.warned {
		if window <= f.window && time.Since(at) < repeatEvery {
			return
		}
	}
	w.warned[f.window] = time.Now()
	w.o.Log.Warn("at the present rate the store will be full before retention frees it; "+w.o.Advice,
		"full_in", roughly(f.FullIn), "free_bytes", f.Free, "bytes_a_second", int64(f.rate))

	// The first gateway to leave this record sends the event.
	claim := store.Write{Key: "forecast/" + f.window.String(), Token: store.NewToken(), TTL: repeatEvery - time.Minute}
	result, err := store.Swap(ctx, w.o.Store, claim)
	if err != nil || result.Applied {
		err = w.o.Announce(ctx, fmt.Sprintf("At the present rate the gateway's store will be full in %s, before retention frees it, "+
			"and calls will then be refused. To prevent that, %s.", roughly(f.FullIn), w.o.Advice))
	}
	if err != nil && ctx.Err() == nil {
		w.o.Log.Warn("could not queue the notice of a store that is filling", "error", err)
	}
}

// roughly words a number of seconds in the largest unit of which it has two.
func roughly(seconds float64) string {
	switch {
	case seconds >= 2*86400:
		return fmt.Sprintf("%.0f days", seconds/86400)
	case seconds >= 2*3600:
		return fmt.Sprintf("%.0f hours", seconds/3600)
	case seconds >= 2*60:
		return fmt.Sprintf("%.0f minutes", seconds/60)
	default:
		return "under 2 minutes"
	}
}
