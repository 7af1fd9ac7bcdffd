package traffic

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// fakeBreakers have states that never change.
type fakeBreakers struct{ states map[string]string }

func (b *fakeBreakers) States() map[string]string { return maps.Clone(b.states) }
func (b *fakeBreakers) TakeOpened() []string      { return nil }

// startOpen runs another gateway on the store of c, with a breaker that is open. run is Run for a
// gateway that stops in order, and maintain for one that is killed.
func startOpen(t *testing.T, c *Counter, run func(*Counter, context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	go run(New(c.store, c.keys, &fakeBreakers{map[string]string{"api": Open}}, c.log), ctx)
	return func() { cancel(); synctest.Wait() }
}

func wantState(t *testing.T, c *Counter, want string) Summary {
	t.Helper()
	sum, err := c.Sum(t.Context(), 60, time.Minute)
	must(t, err)
	if got := sum.Breakers["api"]; got != want {
		t.Fatalf("the breaker is %q, want %q", got, want)
	}
	return sum
}

func TestABreakerEndsWithItsGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watcher := newCounter(t)
		restarted := func() *Counter { return New(watcher.store, watcher.keys, &fakeBreakers{}, watcher.log) }

		stop := startOpen(t, watcher, (*Counter).Run)
		time.Sleep(10*time.Minute + 10*time.Second)
		wantState(t, restarted(), Open)
		periods := wantState(t, watcher, Open).Periods
		if gap := slices.IndexFunc(periods[49:], func(p Period) bool { return len(p.Open) == 0 }); gap >= 0 {
			t.Errorf("minute %d has no mark", gap)
		}
		stop()
		wantState(t, watcher, "")

		kill := startOpen(t, watcher, (*Counter).maintain)
		time.Sleep(2500 * time.Millisecond)
		wantState(t, watcher, Open)
		kill()
		wantState(t, restarted(), "")
		wantState(t, watcher, "")
	})
}
