// Package rig runs real toolgw processes for end-to-end tests, in front of fake tools.
//
// A fake tool performs every request that it gets and appends it to a list, its ledger.
// A test decides what happened from that ledger and from what the agent received, and
// not from what the gateway says about itself.
package rig

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// Patience is how long a test waits for something that must happen.
const Patience = 20 * time.Second

// Store says where a gateway keeps its state. The zero value is an embedded store in the
// gateway's own folder.
type Store struct {
	Redis *redistest.Server
	// Postgres, if it is set, holds the history.
	Postgres *pgtest.Server
}

// Redis starts a Redis that several gateways can share.
func Redis(t testing.TB) Store { return Store{Redis: redistest.Start(t)} }

// History starts a Redis, and a PostgreSQL to which its history moves.
func History(t testing.TB) Store { return Store{Redis: redistest.Start(t), Postgres: pgtest.Start(t)} }

// OnBothStores runs a test on each kind of store, in parallel with other tests.
func OnBothStores(t *testing.T, test func(*testing.T, Store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, Store{}) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, Redis(t)) })
}

// Until waits for a condition that no event announces, by checking it every 20 ms. It fails
// the test if the condition is still false after Patience.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive returns the next value from a channel. It fails the test if none comes within
// Patience.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Equal marks the test as failed unless got equals want. The test continues.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
