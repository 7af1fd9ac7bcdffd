package audit

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

func TestChangesToTheStoreAreNoticed(t *testing.T) {
	t.Parallel()
	cut := func(from, to int) func(*world, string) {
		return func(w *world, chain string) {
			w.rewrite(chain, func(e []store.Entry) []store.Entry { return slices.Delete(e, from, to) })
		}
	}
	cases := []struct {
		name, fault string
		change      func(w *world, chain string)
	}{
		{"start cut", "seq 1: the records from here to seq 1 are missing", cut(0, 1)},
		{"middle cut", "seq 2: the records from here to seq 2 are missing", cut(1, 2)},
		{"end cut", "seq 3: the records from here to seq 3 are missing", cut(2, 3)},
		{"log removed", "seq 1: the records from here to seq 3 are missing", cut(0, 3)},
		{"chain removed", "head is missing", func(w *world, chain string) { cut(0, 3)(w, chain); w.remove(headKey(chain)) }},
		{"edited", "seq 2: the entry at position", func(w *world, chain string) {
			w.rewrite(chain, func(e []store.Entry) []store.Entry { e[1].Data[50] ^= 1; return e })
		}},
		{"exchanged", "seq 1: the entry at position", func(w *world, chain string) {
			w.rewrite(chain, func(e []store.Entry) []store.Entry { e[0].Data, e[1].Data = e[1].Data, e[0].Data; return e })
		}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := memoryWorld(t)
			r := w.start(Options{})
			r.calls("a", "b", "c")
			r.stop()
			c.change(w, r.writer.chain)

			w.sweep() // must not excuse it
			other := w.idle(Options{})
			hasFault(t, other.verifyStore(), c.fault)
			hasFault(t, other.verifyFile(other.exported(), false), c.fault)

			w.pass(2 * time.Hour)
			w.sweep()
			other.intact(0, 0)
		})
	}
}

func TestADamagedRegistryIsAFaultAndIsNotOverwritten(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		_, err := store.Swap(t.Context(), w, claim(registryKey))
		must(t, err)
		r := w.start(Options{})
		if _, err := r.Append(t.Context(), callRecord("a")); err == nil {
			t.Error("a record went into a chain that is not listed")
		}
		hasFault(t, r.verifyStore(), registryKey)
		w.remove(registryKey)
		r.awaitHealth()
		r.intact(1, 1)
	})
}

func TestAChainThatTheStoreLostIsRegisteredAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r, other := w.start(Options{}), w.idle(Options{})
		r.calls("a")
		w.remove(registryKey)
		equal(t, []string{"a"}, idsOf(t, r.exported(), TypeCall))
		hasFault(t, other.verifyStore(), "lost its list of chains")

		w.rewrite(r.writer.chain, func([]store.Entry) []store.Entry { return nil })
		w.remove(headKey(r.writer.chain))
		w.remove(registryKey)
		r.calls("b")
		equal(t, []string{"b"}, other.listed(Query{}))
		hasFault(t, other.verifyStore(), "seq 1: the records from here to seq 1 are missing")

		w.pass(2 * time.Hour)
		r.calls("c")
		w.sweep()
		other.intact(1, 1)
	})
}

func TestRetention(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, w *world) {
		busy, idle, ended := w.start(Options{}), w.start(Options{}), w.start(Options{})
		busy.calls("old1", "old2")
		idle.calls("old3")
		ended.calls("old4")
		ended.stop()
		w.pass(40 * time.Minute)
		busy.calls("kept")
		w.sweep()
		busy.intact(5, 3)

		w.pass(40 * time.Minute)
		w.sweep()
		idle.intact(1, 1)
		_, found, err := busy.Find(t.Context(), "old1")
		must(t, err)
		equal(t, false, found)
		registry, err := busy.chains.loadRegistry(t.Context())
		must(t, err)
		equal(t, []string{busy.writer.chain}, registry.ids())
		head, err := store.GetOne(t.Context(), w, headKey(ended.writer.chain))
		must(t, err)
		equal(t, false, head.Exists())

		idle.calls("awake")
		equal(t, []string{"awake", "kept"}, busy.listed(Query{}))
		busy.intact(2, 2)
	})
}

func TestRunAppliesRetention(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		r := w.start(Options{Retention: 100 * time.Millisecond})
		r.calls("a")
		eventually(t, func() bool {
			registry, err := r.chains.loadRegistry(t.Context())
			must(t, err)
			pointer, err := store.GetOne(t.Context(), w, pointerKey(TypeCall, "a"))
			must(t, err)
			return len(registry.Chains) == 0 && !pointer.Exists()
		})
		r.intact(0, 0)
	})
}

func TestRetentionMayOvertakeAnExport(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r := w.start(Options{})
	r.calls(numbered("old", maxRead+2)...)
	w.pass(2 * time.Hour)
	r.calls("new")
	r.stop()

	reads := 0
	w.onRead = func() {
		if reads++; reads == 3 { // after the chain's last entry and its first page
			w.sweep()
		}
	}
	export := r.exported()
	equal(t, 1, len(idsOf(t, export, typeExportTrim)))
	equal(t, Report{Records: maxRead + 1, Chains: 1, Sealed: true}, r.verifyFile(export, false))
}

func TestVerifyHoldsWhileReplicasAppendAndTrim(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, w *world) {
		ctx, done := context.WithCancel(t.Context())
		var writers, sweepers sync.WaitGroup
		for range 2 {
			l := w.idle(Options{Retention: time.Hour})
			sweepers.Go(func() {
				for ctx.Err() == nil {
					if err := l.sweep(t.Context()); err != nil && !errors.Is(err, errRaced) {
						t.Error(err)
					}
				}
			})
		}
		replicas := []*replica{w.start(Options{}), w.start(Options{}), w.start(Options{})}
		for _, r := range replicas {
			writers.Go(func() {
				for i, id := range numbered("c", 60) {
					if _, err := r.Append(t.Context(), callRecord(id)); err != nil {
						t.Error(err)
					}
					w.pass(time.Duration(i%4) * 25 * time.Minute)
				}
			})
		}
		sweepers.Go(func() { writers.Wait(); done() })
		for reader := w.idle(Options{}); ctx.Err() == nil; {
			if faults := reader.verifyFile(reader.exported(), false).Faults; faults != nil {
				t.Errorf("false faults: %q", faults)
			}
		}
		sweepers.Wait()

		w.pass(2 * time.Hour)
		for _, r := range replicas {
			r.calls("last")
		}
		w.sweep()
		replicas[0].intact(3, 3)
	})
}

func TestRotationKeepsOldChainsValid(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	old := w.start(Options{})
	old.calls("a")
	old.stop()
	w.useSecrets("b", "a")
	r := w.start(Options{})
	r.calls("b")
	r.intact(2, 2)
	hasFault(t, old.verifyFile(r.exported(), false), "not among the keys given")
}

func TestExportReportsAFailedWrite(t *testing.T) {
	t.Parallel()
	wantErr(t, io.ErrClosedPipe, memoryWorld(t).idle(Options{}).Export(t.Context(), failingWriter, Period{}))
}
