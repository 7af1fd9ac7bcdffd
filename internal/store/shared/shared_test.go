package shared

import (
	"context"
	"encoding/gob"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/storetest"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestContract(t *testing.T) {
	t.Run("host", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return open(t, t.TempDir()) })
	})
	t.Run("other", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store {
			dir := t.TempDir()
			open(t, dir)
			return open(t, dir)
		})
	})
}

func TestNoCommitFailsOrRepeatsWhileHostsComeAndGo(t *testing.T) {
	const users, rounds, appends = 4, 5, 10
	dir := t.TempDir()
	if runtime.GOOS == "linux" {
		dir = filepath.Join(dir, strings.Repeat("x", longestAddress))
	}
	var all sync.WaitGroup
	for user := range users {
		all.Go(func() {
			for round := range rounds {
				s, err := Open(t.Context(), dir, nil)
				if err != nil {
					t.Error(err)
					return
				}
				for i := range appends {
					entry := store.Append{Log: "l", Data: fmt.Append(nil, user, round, i)}
					if _, err := s.Commit(t.Context(), store.Batch{Appends: []store.Append{entry}}); err != nil {
						t.Error(err)
					}
				}
				if err := s.Close(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	got, err := open(t, dir).Read(t.Context(), "l", store.Span{Limit: 2 * users * rounds * appends})
	if err != nil || len(got) != users*rounds*appends {
		t.Errorf("the log has %d entries, want %d; error: %v", len(got), users*rounds*appends, err)
	}
}

func TestACommitIsMadeOnceThoughItsHostIsKilled(t *testing.T) {
	for _, applied := range []bool{false, true} {
		dir := t.TempDir()
		inner, err := embedded.Open(dir, nil)
		if err != nil {
			t.Fatal(err)
		}
		socket, err := listen(dir)
		if err != nil {
			t.Fatal(err)
		}
		go func() { // a host that takes one commit, and ends without an answer
			conn, _ := socket.Accept()
			var q request
			_, _ = conn.Write([]byte{0})
			_ = gob.NewDecoder(conn).Decode(&q)
			if applied {
				_, _ = q.applyTo(t.Context(), inner)
				_, _ = store.Swap(t.Context(), inner, store.Write{Key: "blind", Blind: true, Token: 5})
			}
			_, _, _ = socket.Close(), conn.Close(), inner.Close()
		}()
		s := &Store{dir: dir}
		s.life, s.stop = context.WithCancel(t.Context())
		st := storetest.T{T: t, Store: s}
		results, err := s.Commit(t.Context(), store.Batch{
			Appends: []store.Append{{Log: "l"}},
			Writes:  []store.Write{{Key: "blind", Blind: true, Token: 1}, {Key: "new", Token: 3}},
		})
		st.Must(err)
		log, err := s.Read(t.Context(), "l", store.Span{Limit: 2})
		st.Must(err)
		if overwritten := st.Get("blind").Token == 5; len(results) != 2 || !results[0].Applied || !results[1].Applied || len(log) != 1 || overwritten != applied {
			t.Errorf("applied %v: results %v, %d entries, a later write stands: %v", applied, results, len(log), overwritten)
		}
		st.Must(s.Close())
	}
}
