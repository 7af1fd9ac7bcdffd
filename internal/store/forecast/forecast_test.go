package forecast

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
)

const (
	day = 24 * time.Hour
	mb  = 1e6
)

// filling is a store of 1,000 MB whose size is a function of the time since it began.
type filling struct {
	store.Store
	began time.Time
	used  func(seconds float64) float64
}

func (f filling) Space() store.Space {
	used := int64(f.used(time.Since(f.began).Seconds()))
	return store.Space{Used: used, Free: 1000*mb - used}
}

// watch runs two gateways' watchers for some time. age is that of the oldest record at the start.
func watch(t *testing.T, length, retention, age time.Duration, used func(float64) float64) (last Forecast, events []string) {
	synctest.Test(t, func(t *testing.T) {
		s := filling{memory.New(), time.Now(), used}
		defer s.Close()
		oldest := s.Now().Add(-age)
		ctx, cancel := context.WithTimeout(t.Context(), length)
		defer cancel()
		var mu sync.Mutex
		var running sync.WaitGroup
		var w *Watcher
		for range 2 {
			one := New(Options{
				Store: s, Retention: func() time.Duration { return retention }, Log: slog.New(slog.DiscardHandler), Advice: "act",
				Oldest: func(context.Context) (time.Time, error) { return oldest, nil },
				Announce: func(_ context.Context, summary string) error {
					mu.Lock()
					defer mu.Unlock()
					events = append(events, summary)
					return nil
				},
			})
			w = one
			running.Go(func() { one.Run(ctx) })
		}
		running.Wait()
		last = w.Latest()
	})
	return last, events
}

// growing starts at some megabytes, and adds others each day.
func growing(start, daily float64) func(float64) float64 {
	return func(seconds float64) float64 { return start*mb + daily*mb*seconds/86400 }
}

func TestForecast(t *testing.T) {
	for name, c := range map[string]struct {
		length, retention, age time.Duration
		used                   func(float64) float64
		want                   []string
	}{
		"a flood is announced within half a minute": {30 * time.Second, 30 * day, 0, growing(0, 86400), []string{"in 16 minutes"}},
		"slow growth takes an hour to show":         {61 * time.Minute, 30 * day, 0, growing(0, 50), []string{"in 20 days"}},
		"slow growth is not judged by minutes":      {30 * time.Minute, 30 * day, 0, growing(0, 50), nil},
		"retention comes first":                     {2 * time.Hour, 10 * day, 0, growing(0, 50), nil},
		"the oldest records expire in time":         {2 * time.Hour, 30 * day, 25 * day, growing(750, 30), nil},
		"an earlier burst expires too late":         {2 * time.Hour, 30 * day, day, growing(750, 30), []string{"in 8 days"}},
		"it grows although records expire":          {2 * time.Hour, 30 * day, 30 * day, growing(750, 30), []string{"in 8 days"}},
		"one step up is no trend": {2 * time.Hour, 30 * day, 0, func(seconds float64) float64 {
			return 500 * mb * min(math.Floor(seconds/600), 1)
		}, nil},
		"a warning that gets more urgent is given again": {2*time.Hour + time.Minute, 30 * day, 0, func(seconds float64) float64 {
			return growing(0, 50)(seconds) + mb*max(seconds-7200, 0)
		}, []string{"in 20 days", "minutes"}},
	} {
		t.Run(name, func(t *testing.T) {
			last, events := watch(t, c.length, c.retention, c.age, c.used)
			if len(events) != len(c.want) || math.IsInf(last.FullIn, 1) != (c.want == nil) {
				t.Fatalf("full in %v s, with the events %q", last.FullIn, events)
			}
			for i, want := range c.want {
				if !strings.Contains(events[i], want) {
					t.Errorf("%q lacks %q", events[i], want)
				}
			}
		})
	}
}

func TestForecastClearsOnceTheGrowthStops(t *testing.T) {
	last, events := watch(t, 2*time.Minute, 30*day, 0, func(seconds float64) float64 { return mb * min(seconds, 60) })
	if len(events) != 1 || !math.IsInf(last.FullIn, 1) || last.Used != 60*mb {
		t.Fatalf("%+v, with the events %q", last, events)
	}
}
