package index_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// withEmptyChains adds enough chains to a log for their marks to be archived.
func withEmptyChains(log []index.Stretch) []index.Stretch {
	for i := range 130 {
		log = append(log, index.Stretch{Chain: fmt.Sprint("empty-", i), Last: indextest.Start})
	}
	return log
}

func TestAFaultAtAnyCommitLosesNothingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	// A fault is given how many commits ago it began.
	for name, fault := range map[string]func(w *watched, since int, apply func()) error{
		"the gateway dies": func(*watched, int, func()) error { return errCut },
		"a reply is lost": func(_ *watched, since int, apply func()) error {
			if apply(); since == 0 {
				return errCut
			}
			return nil
		},
		"the gateway is paused while another tidies": func(w *watched, since int, apply func()) error {
			if since == 0 {
				time.Sleep(5 * time.Minute)
				must(w.t, w.unwatched().Tidy(w.t.Context(), 0))
			}
			apply()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			for first, reached := 1, true; reached; first++ {
				synctest.Test(t, func(t *testing.T) {
					w, log := watch(t), stretches(300)
					must(t, catchUp(t.Context(), w.unwatched(), withEmptyChains(nil)))
					w.commit = func(apply func()) error {
						if w.commits >= first {
							return fault(w, w.commits-first, apply)
						}
						apply()
						return nil
					}
					if x := w.open(); catchUp(t.Context(), x, log) == nil {
						_ = x.Tidy(t.Context(), 0) // it may fail
					}
					reached, w.commit = w.commits >= first, nil

					x := w.open()
					must(t, catchUp(t.Context(), x, log))
					marks, err := x.Marks(t.Context())
					if n := countFrequent(t, x); n != 900 || len(marks) != 133 || err != nil {
						t.Errorf("after a fault at commit %d there are %d batches and %d marks, %v", first, n, len(marks), err)
					}
					w.checkAllIsFreed()
				})
			}
		})
	}
}

func TestAFindThatRacesWithAMergeMissesNothing(t *testing.T) {
	t.Parallel()
	for at, reached := 1, true; reached; at++ {
		w := watch(t)
		must(t, catchUp(t.Context(), w.unwatched(), stretches(2000)))
		w.beforeGet = func([]string) {
			if w.gets+1 == at {
				must(t, w.unwatched().Tidy(t.Context(), 0))
			}
		}
		if n := countFrequent(t, w.open()); n != 6000 || w.commits > 0 {
			t.Errorf("with a merge before read %d, it found %d batches and made %d commits", at, n, w.commits)
		}
		reached = w.gets >= at
	}
}

func TestWhatTheStoreHasLostIsIndexedAgain(t *testing.T) {
	t.Parallel()
	for _, level := range []string{":h", ":d", ":l"} {
		for _, damage := range []store.Write{{}, {Token: 1, Value: []byte("not sealed")}} {
			for victim := range 3 {
				synctest.Test(t, func(t *testing.T) {
					w, log := watch(t), stretches(20)
					x := w.open()
					for i := range log {
						before := w.held()
						must(t, x.Add(t.Context(), log[i]))
						for key := range w.held() {
							if i == victim && before[key] == nil && strings.HasSuffix(key, level+"0") {
								damage.Key, damage.Blind = key, true
							}
						}
					}
					_, err := store.Swap(t.Context(), w.Store, damage)
					must(t, err)

					// The second Find stands for a search that read the marks before the first one.
					for _, x := range []index.Index{x, w.open()} {
						if _, err := x.Find(t.Context(), index.Span{Limit: 99}, frequent); !errors.Is(err, index.ErrLost) {
							t.Fatalf("without %s: got %v", damage.Key, err)
						}
					}
					must(t, catchUp(t.Context(), x, log))
					time.Sleep(2 * time.Minute)
					for range 2 {
						if n := countFrequent(t, x); n != 60 {
							t.Errorf("without %s of stretch %d, it found %d batches", level, victim, n)
						}
						must(t, x.Tidy(t.Context(), 0))
					}
					w.checkAllIsFreed()
				})
			}
		}
	}
}

func TestALostArchiveIsIndexedAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, log := watch(t), withEmptyChains(stretches(20)[:1])
		must(t, catchUp(t.Context(), w.unwatched(), log))
		must(t, w.open().Tidy(t.Context(), 0))
		for key := range w.held() {
			if !isManifest(key) {
				_, err := store.Swap(t.Context(), w.Store, store.Write{Key: key, Blind: true})
				must(t, err)
			}
		}
		x := w.open()
		if marks, err := x.Marks(t.Context()); err != nil || len(marks) > 0 {
			t.Fatalf("the marks are %v, %v", marks, err)
		}
		must(t, catchUp(t.Context(), x, log))
		if time.Sleep(2 * time.Minute); countFrequent(t, x) != 20 {
			t.Error("some batches are missing")
		}
	})
}

func TestAMergeThatFindsALossMovesArchivedMarksBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, log := watch(t), stretches(20)
		must(t, catchUp(t.Context(), w.unwatched(), withEmptyChains(log[:1:1])))
		must(t, w.open().Add(t.Context(), log[1]))
		lost := slices.Collect(maps.Keys(w.held()))
		must(t, w.unwatched().Tidy(t.Context(), 0))
		must(t, w.unwatched().Add(t.Context(), log[2]))
		for _, key := range slices.DeleteFunc(lost, isManifest) {
			_, err := store.Swap(t.Context(), w.Store, store.Write{Key: key, Blind: true})
			must(t, err)
		}
		x := w.open()
		must(t, x.Tidy(t.Context(), 0))
		must(t, catchUp(t.Context(), x, log))
		if time.Sleep(2 * time.Minute); countFrequent(t, x) != 60 {
			t.Error("some batches are missing")
		}
	})
}

func TestARecordOfANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := watch(t)
	must(t, w.open().Add(t.Context(), stretches(1)[0]))
	for key := range w.held() {
		if !isManifest(key) {
			_, err := store.Swap(t.Context(), w.Store, store.Write{Key: key, Blind: true, Token: 1, Value: w.keys.Seal(key, []byte{2})})
			must(t, err)
		}
	}
	w.commits = 0
	if _, err := w.open().Find(t.Context(), index.Span{Limit: 1}, frequent); err == nil || !strings.Contains(err.Error(), "newer toolgw") || w.commits > 0 {
		t.Fatalf("got %v, after %d commits", err, w.commits)
	}
}

func TestLosingOnlyTheIndexIsNoLossOfTheStore(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--appendonly", "no")
	s := openRedis(t, server.URL)
	x := index.New(s, keysOf(t, s), indextest.Retention)
	must(t, server.Client.Save(t.Context()).Err())
	must(t, catchUp(t.Context(), x, stretches(20)))
	must(t, x.Tidy(t.Context(), 0))
	server.Restart()
	must(t, s.Ping(t.Context()))
	if marks, err := x.Marks(t.Context()); err != nil || len(marks) > 0 || s.Loss().Open {
		t.Errorf("the marks are %v, %v, and the loss is %+v", marks, err, s.Loss())
	}
}
