package redisstore

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func TestDeadServer(t *testing.T) {
	server, s, st := start(t)
	st.Apply(store.Write{Key: "kept", Token: 1, TTL: time.Hour, Join: []store.Place{{Index: "i"}}})
	waiter := make(chan error)
	go func() {
		_, err := s.Read(t.Context(), "l", store.Span{Limit: 1, Wait: time.Hour})
		waiter <- err
	}()
	st.Eventually("the read to block", func() bool {
		return strings.Contains(s.servers.client.Info(t.Context(), "clients").Val(), "\nblocked_clients:1")
	})
	server.Kill()
	if err := <-waiter; err == nil || errors.Is(err, errTimeout) {
		t.Errorf("a wait ended with %v", err)
	}
	for range 50 { // enough failures for go-redis to stop dialling, if it saw them
		for name, err := range storetest.CallAll(t.Context(), s) {
			if !errors.Is(err, syscall.ECONNREFUSED) {
				t.Fatalf("%s gave %v", name, err)
			}
		}
	}
	server.Restart() // which also forgets the scripts
	st.Apply(store.Write{Key: "kept", If: 1, Token: 2})
	if members := st.Range("i", store.Page{Limit: 9}); len(members) != 1 {
		t.Errorf("members after the restart: %v", members)
	}
	server.Restart() // leaves dead connections in the pool
	st.Must(s.Ping(t.Context()))
}

func TestHungServer(t *testing.T) {
	server, s, st := start(t)
	server.Pause()
	for name, err := range storetest.CallAll(t.Context(), s) {
		if !errors.Is(err, errTimeout) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	for name, err := range storetest.CallAll(ctx, s) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled %s gave %v", name, err)
		}
	}
	server.Resume()
	st.Apply(store.Write{Key: "new", Token: 1})
}

func TestConcurrentCommitsShareAScriptCall(t *testing.T) {
	server, s, st := start(t)
	st.Must(s.Ping(t.Context()))
	st.Must(s.servers.client.ConfigResetStat(t.Context()).Err())
	server.Pause()
	var wg sync.WaitGroup
	commit := func(i int) {
		wg.Go(func() {
			if r, err := store.Swap(t.Context(), s, store.Write{Key: strconv.Itoa(i), Token: 1}); err != nil || !r.Applied {
				t.Errorf("commit %d: %+v, %v", i, r, err)
			}
		})
	}
	for i := range maxBatchCalls + 20 {
		commit(i)
	}
	st.Eventually("commits to queue", func() bool { return len(s.commits.queue) >= 20 })
	server.Resume()
	wg.Wait()
	_, stats, _ := strings.Cut(s.servers.client.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha:calls=")
	text, _, _ := strings.Cut(stats, ",")
	if calls, err := strconv.Atoi(text); err != nil || calls > maxBatchCalls+1 {
		t.Errorf("%q script calls: the 20 queued commits did not share one", text)
	}
}

func TestServerThatRefusesWrites(t *testing.T) {
	server, s, st := start(t)
	primary := redistest.Start(t)
	primary.Kill()
	host, port, _ := net.SplitHostPort(primary.Addr)
	write := store.Write{Key: "k", Token: 1, Join: []store.Place{{Index: "i"}}}
	st.Apply(write)
	for _, c := range []struct {
		want         string
		begin, after []any
	}{
		{"NOREPLICAS", []any{"config", "set", "min-replicas-to-write", 1}, []any{"config", "set", "min-replicas-to-write", 0}},
		{"READONLY", []any{"replicaof", host, port}, []any{"replicaof", "no", "one"}},
	} {
		st.Must(s.servers.client.Do(t.Context(), c.begin...).Err())
		wantError(t, s.Ping(t.Context()), c.want)
		_, err := store.Swap(t.Context(), s, write)
		wantError(t, err, c.want)
		// A primary can still be read, but a demoted one cannot, because it may be out of date.
		if members, err := s.Range(t.Context(), "i", store.Page{Limit: 9}); (len(members) == 1) == (c.want == "READONLY") {
			t.Errorf("members during %s: %v, %v", c.want, members, err)
		}
		st.Must(server.Client.Do(t.Context(), c.after...).Err())
		st.Must(s.Ping(t.Context()))
	}
}

// lossyProxy relays to a server. While lose is set, it cuts the connection in
// place of the reply to a commit of one write, once.
func lossyProxy(t *testing.T, server string, lose *atomic.Bool) (url string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		redis, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(redis, client); _ = redis.Close() }()
		for reply := make([]byte, 64<<10); ; {
			n, err := redis.Read(reply)
			if err != nil || strings.HasPrefix(string(reply[:n]), "*2\r\n*1\r\n:1\r\n$33\r\n") && lose.Swap(false) {
				return
			}
			_, _ = client.Write(reply[:n])
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relay(client)
		}
	}()
	return "redis://" + l.Addr().String()
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	st := storetest.T{T: t, Store: connect(t, lossyProxy(t, redistest.Start(t).Addr, &lose))}
	batch := store.Batch{
		Appends: []store.Append{{Log: "l", Position: 1}},
		Writes:  []store.Write{{Key: "claim", Token: store.NewToken()}},
	}
	lose.Store(true)
	if _, err := st.Store.Commit(t.Context(), batch); err == nil {
		t.Fatal("a commit without a reply gave no error: it was sent again")
	}
	first := st.Get("claim")
	if !first.Exists() || !st.Commit(batch)[0].Applied {
		t.Error("the writer did not recognise its own write")
	}
	if entries := st.Read("l", store.Span{Limit: 9}); len(entries) != 1 || !st.Get("claim").Time.Equal(first.Time) {
		t.Errorf("the resend changed something; the log is %v", entries)
	}
	if st.Store.Loss().Open {
		t.Error("a lost reply counts as a lost write")
	}
}
