// Package storetest checks a back end against the contract of package store.
package storetest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgw/toolgw/internal/store"
)

// brief is the TTL of a record that a test waits out.
const brief = 30 * time.Millisecond

// Suite says how a back end differs from the usual.
type Suite struct {
	// Serial runs one case at a time, for stores that share their servers.
	Serial bool
	// Spread is for a Redis Cluster, where the times of the writes in one batch are in no
	// particular order.
	Spread bool
	// Bubble runs each case, and opens its store, inside a testing/synctest bubble.
	Bubble bool
}

// Run runs the suite. open returns an empty store, which Run closes.
func Run(t *testing.T, open func(*testing.T) store.Store) { Suite{}.Run(t, open) }

// Run runs the suite with these settings.
func (suite Suite) Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(T){
		"get":                      testGet,
		"swap":                     testSwap,
		"resend":                   testResend,
		"writes stand alone":       testWritesStandAlone,
		"one winner":               testOneWinner,
		"linearizable":             testLinearizable,
		"expiry":                   testExpiry,
		"times":                    suite.testTimes,
		"conversions keep order":   testConversionsKeepOrder,
		"bad input":                testBadInput,
		"places":                   testPlaces,
		"pages":                    testPages,
		"expired places":           suite.testExpiredPlaces,
		"places follow the TTL":    testPlacesFollowTTL,
		"model":                    testModel,
		"spans":                    testSpans,
		"read and get":             testReadAndGet,
		"entries":                  testEntries,
		"leases":                   testLeases,
		"positions":                testPositions,
		"concurrent appends":       testConcurrentAppends,
		"trim":                     testTrim,
		"wait":                     testWait,
		"ended context":            testEndedContext,
		"cancelling spares others": testCancellingSparesOthers,
		"close":                    testClose,
	} {
		t.Run(name, func(t *testing.T) {
			if !suite.Serial {
				t.Parallel()
			}
			run := func(t *testing.T) {
				s := open(t)
				t.Cleanup(func() {
					if err := s.Close(); err != nil {
						t.Errorf("Close: %v", err)
					}
				})
				test(T{t, s})
			}
			if suite.Bubble {
				synctest.Test(t, run)
				return
			}
			run(t)
		})
	}
}

// T is a test with a store. Its methods fail the test on an error.
type T struct {
	*testing.T
	Store store.Store
}

// Must fails the test on an error.
func (t T) Must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Commit commits a batch.
func (t T) Commit(batch store.Batch) []store.Result {
	t.Helper()
	results, err := t.Store.Commit(t.Context(), batch)
	t.Must(err)
	equal(t, "number of results", len(results), len(batch.Writes))
	return results
}

// Apply commits writes that must not conflict.
func (t T) Apply(writes ...store.Write) {
	t.Helper()
	for i, r := range t.Commit(store.Batch{Writes: writes}) {
		equal(t, "result for "+writes[i].Key, r, store.Result{Applied: true})
	}
}

// Get returns a record.
func (t T) Get(key string) store.Record {
	t.Helper()
	r, err := store.GetOne(t.Context(), t.Store, key)
	t.Must(err)
	return r
}

// Range returns a page of an index.
func (t T) Range(index string, page store.Page) []store.Member {
	t.Helper()
	members, err := t.Store.Range(t.Context(), index, page)
	t.Must(err)
	return members
}

// Read returns a span of a log.
func (t T) Read(log string, span store.Span) []store.Entry {
	t.Helper()
	entries, err := t.Store.Read(t.Context(), log, span)
	t.Must(err)
	return entries
}

// Eventually polls until holds returns true. It is for changes that no event announces, such
// as an expiry.
func (t T) Eventually(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for: %s", what)
		}
	}
}

func (t T) awaitExpiry(key string) {
	t.Helper()
	t.Eventually("the expiry of "+key, func() bool { return !t.Get(key).Exists() })
}

func equal[V any](t T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
