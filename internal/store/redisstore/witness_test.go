package redisstore

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// write commits one record, and returns whether the store then has an open loss.
func write(t *testing.T, s *Store, key string) (lost bool) {
	t.Helper()
	storetest.T{T: t, Store: s}.Apply(store.Write{Key: key, Blind: true, Token: store.NewToken()})
	return s.Loss().Open
}

func withoutAOF(t *testing.T) *redistest.Server { return redistest.Start(t, "--appendonly", "no") }

func TestTheFirstCommitFindsALoss(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(st storetest.T, name *service, more func()){
		"emptied": func(st storetest.T, name *service, _ func()) {
			st.Must(name.server.Load().Client.FlushAll(st.Context()).Err())
		},
		"restarted with nothing saved": func(_ storetest.T, name *service, _ func()) { name.server.Load().Restart() },
		"restarted from an older snapshot": func(st storetest.T, name *service, more func()) {
			st.Must(name.server.Load().Client.Save(st.Context()).Err())
			more()
			name.server.Load().Restart()
		},
		"replaced by a server that has come further": func(st storetest.T, name *service, _ func()) {
			other := withoutAOF(st.T)
			s := connect(st.T, other.URL)
			for range 20 {
				write(st.T, s, "k")
			}
			name.server.Swap(other).Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			name := startService(t, withoutAOF(t), nil)
			a, b, st := connect(t, name.url), connect(t, name.url), storetest.T{T: t}
			if write(t, a, "k") || write(t, b, "k") {
				t.Fatal("a new store has a loss")
			}
			lose(st, name, func() { write(t, a, "k") })
			// The relay closes a dead server's connections a moment later.
			st.Eventually("new connections", func() bool { a.servers.conns.retire(); _, err := a.Get(t.Context(), "k"); return err == nil })
			b.servers.conns.retire()
			if !write(t, a, "k") {
				t.Error("the first commit found no loss")
			}
			late := connect(t, name.url)
			if !late.Loss().Open {
				t.Error("a gateway that starts later does not know of the loss")
			}
			st.Must(late.Accept(t.Context(), late.Loss()))
			if write(t, b, "k") || write(t, a, "k") || b.Loss().Signs == 0 {
				t.Errorf("after it was accepted, the loss is %+v and %+v", a.Loss(), b.Loss())
			}
			st.Must(name.server.Load().Client.FlushAll(t.Context()).Err())
			if !write(t, b, "k") {
				t.Error("accepting one loss covered the next")
			}
		})
	}
}

// The second gateway has never heard of the write that is lost, and its own writes make up for
// the count of commits.
func TestSettleWaitsForTheGatewayThatKnowsOfALoss(t *testing.T) {
	t.Parallel()
	server, st := withoutAOF(t), storetest.T{T: t}
	a, b := connect(t, server.URL), connect(t, server.URL)
	st.Must(server.Client.Save(t.Context()).Err())
	write(t, a, "k")
	server.Restart()
	for range 3 {
		write(t, b, "k")
	}
	st.Must(b.Settle(t.Context()))
	st.Eventually("the loss to be known", func() bool { return b.Loss().Open })
	if wait := time.Since(b.servers.primaries.lastChange()); wait < settleTime || wait > time.Minute {
		t.Errorf("Settle returned %v after the server had changed", wait)
	}
}

func TestTheLostWriteOfAGatewayThatHasStoppedIsFound(t *testing.T) {
	t.Parallel()
	server, st := withoutAOF(t), storetest.T{T: t}
	a, b := connect(t, server.URL), connect(t, server.URL)
	st.Must(server.Client.Save(t.Context()).Err())
	write(t, a, "k")
	st.Must(a.Close())
	st.Must(b.Ping(t.Context()))
	server.Restart()
	if !write(t, b, "k") {
		t.Error("the first commit found no loss")
	}
}

func TestWhatIsNoLoss(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(storetest.T, *redistest.Server, *Store){
		"a restart with AOF": func(_ storetest.T, server *redistest.Server, _ *Store) { server.Restart() },
		"expiry and deletion": func(st storetest.T, _ *redistest.Server, _ *Store) {
			st.Apply(store.Write{Key: "k", Blind: true, Token: 1, TTL: time.Millisecond}, store.Write{Key: "l", Blind: true})
			st.Eventually("expiry", func() bool { return !st.Get("k").Exists() })
		},
		// A machine's monotonic clock stands still while it sleeps, so the first commit after that has the old time.
		"the mark of a gateway that slept for days is pruned": func(st storetest.T, _ *redistest.Server, s *Store) {
			later := *s.committer
			later.witness, later.now = newWitness(), func() time.Time { return s.Now().Add(48 * time.Hour) }
			st.Must(later.checkIn(st.Context(), 0, whole))
		},
		"the mark of a gateway that was away for days is pruned": func(_ storetest.T, _ *redistest.Server, s *Store) {
			s.committer.witness.mu.Lock()
			s.committer.witness.id++
			s.committer.witness.seen[whole].mark -= uint64((48 * time.Hour).Microseconds())
			s.committer.witness.mu.Unlock()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, s, st := start(t)
			write(t, s, "k")
			test(st, server, s)
			if write(t, s, "k") {
				t.Errorf("the loss is %+v", s.Loss())
			}
		})
	}
	t.Run("only a lease is lost", func(t *testing.T) {
		t.Parallel()
		server := withoutAOF(t)
		st := storetest.T{T: t, Store: connect(t, server.URL)}
		st.Must(server.Client.Save(t.Context()).Err())
		st.Apply(store.Write{Key: "lease", Blind: true, Token: 1, TTL: time.Minute})
		server.Restart()
		if st.Must(st.Store.Ping(t.Context())); st.Store.Loss().Open {
			t.Errorf("the loss is %+v", st.Store.Loss())
		}
	})
}

// emptyOneNode is a case of TestCluster.
func (t clusterTest) emptyOneNode() {
	test, keys := t.T.T, make([]string, shards)
	for shard := range keys {
		keys[shard] = nameIn(shard, "k")
		write(test, t.store, keys[shard])
	}
	t.Must(t.cluster.Move(3, func() {}))
	other := connect(test, t.cluster.URL)
	if write(test, t.store, keys[3]) || other.Loss().Open {
		t.Fatal("resharding was taken for a loss")
	}
	t.Must(t.cluster.Nodes[1].Client.FlushAll(t.Context()).Err())
	for _, key := range keys {
		if !t.Get(key).Exists() && !write(test, other, key) {
			t.Fatal("the first commit on the emptied node found no loss")
		}
	}
	t.Must(other.Ping(t.Context()))
	t.Must(other.Accept(t.Context(), other.Loss()))
	if t.Must(t.store.Ping(t.Context())); t.store.Loss().Open || t.store.Loss().Signs == 0 {
		t.Errorf("after it was accepted, the loss is %+v", t.store.Loss())
	}
}

func TestAGatewayThatStartsRightAfterALossHearsOfIt(t *testing.T) {
	server, s, st := start(t)
	write(t, s, "k")
	st.Get("k")
	st.Must(server.Client.FlushAll(t.Context()).Err())
	if !connect(t, server.URL).Loss().Open {
		t.Error("it took the emptied store for a new one")
	}
}
