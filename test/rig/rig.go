// Package rig runs real toolgw processes for end-to-end tests, in front of fake tools.
//
// A fake tool performs every request that it gets and appends it to a list, its ledger.
// A test decides what happened from that ledger and from what the agent received, and
// not from what the gateway says about itself.
package rig

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// Patience is how long a test waits for something that must happen.
const Patience = 20 * time.Second

// Store is where a gateway keeps its state. The zero Store is an embedded one of
// the gateway's own.
type Store struct{ Redis *redistest.Server }

// Redis starts a Redis that several gateways can share.
func Redis(t testing.TB) Store { return Store{redistest.Start(t)} }

// OnBothStores runs a test on each kind of store, in parallel with other tests.
func OnBothStores(t *testing.T, test func(*testing.T, Store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, Store{}) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, Redis(t)) })
}

// Until polls a condition that nothing signals, and fails the test if it does not
// come to hold.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive returns the next value of a channel, or fails the test.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Equal fails the test, and goes on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
