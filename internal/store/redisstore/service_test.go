package redisstore

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// service is one address in front of a server, as a managed Redis has.
type service struct {
	url string
	// server is where new connections lead. Open ones stay where they are.
	server atomic.Pointer[redistest.Server]
}

// startService passes each command through edit, unless that is nil.
func startService(t *testing.T, server *redistest.Server, edit func(command []string) []string) *service {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	storetest.T{T: t}.Must(err)
	t.Cleanup(func() { _ = l.Close() })
	s := &service{url: "redis://" + l.Addr().String()}
	s.server.Store(server)
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relayCommands(client, s.server.Load().Addr, edit)
		}
	}()
	return s
}

func relayCommands(client net.Conn, address string, edit func([]string) []string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
	for in, out := bufio.NewReaderSize(client, 64<<10), bufio.NewWriterSize(server, 64<<10); ; {
		command := readCommand(in)
		if command == nil {
			return
		}
		if edit != nil {
			command = edit(command)
		}
		_, _ = fmt.Fprintf(out, "*%d\r\n", len(command))
		for _, word := range command {
			_, _ = fmt.Fprintf(out, "$%d\r\n%s\r\n", len(word), word)
		}
		if in.Buffered() == 0 { // a pipeline goes on in one piece
			_ = out.Flush()
		}
	}
}

// readCommand returns nil at the end of the input.
func readCommand(in *bufio.Reader) (command []string) {
	count := func() int {
		line, _ := in.ReadString('\n')
		n, _ := strconv.Atoi(strings.Trim(line, "*$\r\n"))
		return n
	}
	for range count() {
		word := make([]byte, count()+2)
		if _, err := io.ReadFull(in, word); err != nil {
			return nil
		}
		command = append(command, string(word[:len(word)-2]))
	}
	return command
}

// refusal returns a command that the server answers with an error.
func refusal(text string) []string {
	return []string{"eval", "return redis.error_reply(ARGV[1])", "0", text}
}

// oneSlot refuses a command whose keys have different hash tags.
func oneSlot(command []string) []string {
	var keys []string
	switch command[0] {
	case "mget":
		keys = command[1:]
	case "eval", "evalsha":
		n, _ := strconv.Atoi(command[2])
		keys = command[3 : 3+n]
	}
	tag := func(key string) string { tag, _, _ := strings.Cut(key, "}"); return tag }
	if slices.ContainsFunc(keys, func(key string) bool { return tag(key) != tag(keys[0]) }) {
		return refusal("CROSSSLOT Keys in request don't hash to the same slot")
	}
	return command
}

// guardedHashes has, by the hash of a script, the hash of what declaredOnly has made of it.
var guardedHashes sync.Map

// declaredOnly makes a script fail when it touches a key that it did not declare.
func declaredOnly(command []string) []string {
	const guard = `local declared = {} for _, key in ipairs(KEYS) do declared[key] = true end
local function checked(call) return function(name, key, ...)
  if not key then return call(name) end
  assert(declared[key], 'script tried accessing undeclared key') return call(name, key, ...)
end end
local redis = {call = checked(redis.call), pcall = checked(redis.pcall), error_reply = redis.error_reply}
`
	switch command[0] {
	case "eval":
		guardedHashes.Store(redis.NewScript(command[1]).Hash(), redis.NewScript(guard+command[1]).Hash())
		command[1] = guard + command[1]
	case "evalsha":
		guarded, _ := guardedHashes.LoadOrStore(command[1], strings.Repeat("0", 40)) // no script has that hash
		command[1] = guarded.(string)
	}
	return command
}

func TestContractOnAShardedService(t *testing.T) {
	t.Parallel()
	storetest.Suite{Spread: true}.Run(t, func(t *testing.T) store.Store {
		return connect(t, startService(t, redistest.Start(t), func(command []string) []string { return declaredOnly(oneSlot(command)) }).url)
	})
}

func TestEitherRefusalMakesAStoreSharded(t *testing.T) {
	server, plain, st := start(t)
	st.Apply(store.Write{Key: "k", Token: 1, Join: []store.Place{{Index: "i"}}})
	if plain.servers.sharded {
		t.Error("a plain server is taken for a sharded one")
	}
	for i, edit := range []func([]string) []string{oneSlot, declaredOnly} {
		sharded := storetest.T{T: t, Store: connect(t, startService(t, server, edit).url)}
		// The write does not name the index that holds its record.
		sharded.Apply(store.Write{Key: "k", If: store.Token(i + 1), Token: store.Token(i + 2)})
		if m := sharded.Range("i", store.Page{Limit: 9}); len(m) != 1 || m[0].Token != store.Token(i+2) {
			t.Errorf("service %d lists %v", i, m)
		}
	}
}

func TestNoConnectionStaysOnADemotedServer(t *testing.T) {
	t.Parallel()
	old, next := redistest.Start(t), redistest.Start(t)
	follow(t, next, old)
	name := startService(t, old, nil)
	s := connectWith(t, name.url, Options{Replicas: FollowReplicas})
	st := storetest.T{T: t, Store: s}
	useAllPools := func() (failed int) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		for name, err := range storetest.CallAll(ctx, s) {
			if err != nil && name != "Wait" { // that one lasts until ctx ends
				failed++
			}
		}
		return failed
	}
	st.Eventually("calls to work", func() bool { return useAllPools() == 0 })

	// The old primary is demoted before the name moves, and hears nothing of the new one's writes.
	st.Must(old.Client.Do(t.Context(), "replicaof", "127.0.0.1", 1).Err())
	st.Must(next.Client.Do(t.Context(), "replicaof", "no", "one").Err())
	wantError(t, s.Ping(t.Context()), "READONLY")
	useAllPools()
	name.server.Store(next)

	st.Eventually("calls to work", func() bool { return useAllPools() == 0 })
	st.Must(old.Client.ConfigResetStat(t.Context()).Err())
	st.Apply(store.Write{Key: "new", Token: 1})
	useAllPools()
	if !st.Get("new").Exists() || s.Loss().Open {
		t.Errorf("after the failover the record is %+v, and the loss %+v", st.Get("new"), s.Loss())
	}
	if stats := old.Client.Info(t.Context(), "commandstats").Val(); regexp.MustCompile(`cmdstat_(eval|mget|x)`).MatchString(stats) {
		t.Errorf("the demoted server was still used:\n%s", stats)
	}
}
