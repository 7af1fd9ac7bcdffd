package redisstore

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// addUser runs the manual's ACL SETUSER for a user, whose password is then PASSWORD.
// The test fails if a server refuses the user anything.
func addUser(t *testing.T, user string, servers ...*redistest.Server) {
	t.Helper()
	st := storetest.T{T: t}
	manual, err := os.ReadFile("../../../docs/redis.md")
	st.Must(err)
	_, rules, _ := strings.Cut(string(manual), "\nACL SETUSER "+user+" ")
	rules, _, _ = strings.Cut(rules, "```")
	command := []any{"acl", "setuser", user}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	for _, server := range servers {
		st.Must(server.Client.Do(t.Context(), command...).Err())
	}
}

func wantNothingRefused(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		if refused, err := server.Client.Do(t.Context(), "acl", "log").Slice(); err != nil || len(refused) > 0 {
			t.Errorf("the ACL in docs/redis.md is not enough: %v, %v", refused, err)
		}
	}
}

// useEveryPart writes to each part of a store. Open then does not take the store for one that has
// just been emptied, which would make it wait for other gateways.
func useEveryPart(t *testing.T, url string) {
	s, writes := connect(t, url), make([]store.Write, shards)
	for shard := range writes {
		writes[shard] = store.Write{Key: nameIn(shard, "k"), Token: 1}
	}
	st := storetest.T{T: t, Store: s}
	st.Apply(writes...)
	st.Must(s.Close())
}

// empty deletes every key of a database but those that show which parts have been used.
func empty(t *testing.T, db int, primaries ...*redistest.Server) {
	st := storetest.T{T: t}
	for _, primary := range primaries {
		client := redis.NewClient(&redis.Options{Addr: primary.Addr, DB: db})
		keys, err := client.Keys(t.Context(), "*").Result()
		st.Must(err)
		deletes := client.Pipeline()
		for _, key := range keys {
			if !strings.HasSuffix(key, ":state") {
				deletes.Del(t.Context(), key)
			}
		}
		_, err = deletes.Exec(t.Context())
		st.Must(errors.Join(err, client.Close()))
	}
}

// runSuite shares servers between the cases, and has one replica confirm each commit.
func runSuite(t *testing.T, suite storetest.Suite, url string, db int, primaries ...*redistest.Server) {
	suite.Serial = true
	useEveryPart(t, url)
	suite.Run(t, func(t *testing.T) store.Store {
		empty(t, db, primaries...)
		return connectWith(t, url, Options{Replicas: 1})
	})
	wantNothingRefused(t, primaries...)
}

func TestContractOnSentinel(t *testing.T) {
	t.Parallel()
	servers := redistest.StartSentinel(t, 1)
	addUser(t, "toolgw", servers.Primary())
	addUser(t, "toolgw-watch", servers.Watcher)
	url := "redis://toolgw-watch:PASSWORD@" + servers.Watcher.Addr + "/2?master_name=toolgw&username=toolgw&password=PASSWORD"
	runSuite(t, storetest.Suite{}, url, 2, servers.Primary())
	wantNothingRefused(t, servers.Watcher)

	client := connect(t, url).servers.client
	wantError(t, client.Get(t.Context(), "another program's").Err(), "NOPERM")
	wantError(t, client.FlushAll(t.Context()).Err(), "NOPERM")
}

func TestSentinelURLs(t *testing.T) {
	t.Parallel()
	servers, dead := redistest.StartSentinel(t, 0), redistest.Start(t)
	dead.Kill()
	storetest.T{T: t}.Must(connect(t, dead.URL+"?master_name=toolgw&addr="+servers.Watcher.Addr).Ping(t.Context()))
	for options, want := range map[string]string{
		"":                                 "this is a Sentinel",
		"?master_name=other":               "no Sentinel knows",
		"?master_name=":                    "is empty",
		"?master_name=toolgw&addr=nowhere": "HOST:PORT",
		"?master_name=toolgw&password=%zz": "percent-encode",
	} {
		_, err := Open(t.Context(), servers.Watcher.URL+options, Options{})
		wantError(t, err, want)
	}
}

func TestUnconfirmedCommitsFail(t *testing.T) {
	t.Parallel()
	servers := redistest.StartSentinel(t, 1)
	s := connectWith(t, servers.URL, Options{Replicas: 1})
	st := storetest.T{T: t, Store: s}
	st.Apply(store.Write{Key: "confirmed", Token: 1})
	st.Must(servers.Replicas()[0].CutOff())
	for range 2 { // the resend changes no record, and is no safer for that
		_, err := store.Swap(t.Context(), s, store.Write{Key: "unconfirmed", Token: 1})
		wantError(t, err, "0 of the 1 replicas")
	}
	st.Must(servers.Failover())
	st.Eventually("the new primary", func() bool { return s.Ping(t.Context()) == nil })
	if !st.Get("confirmed").Exists() || st.Get("unconfirmed").Exists() {
		t.Error("want only the confirmed write on the new primary")
	}
	if s.Loss().Open {
		t.Error("a write that was never acknowledged counts as lost")
	}
}

func TestLinearizableWithLostReplies(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	url := lossyProxy(t, redistest.Start(t).Addr, &lose)
	stores := []store.Store{connect(t, url), connect(t, url), connect(t, url)}
	keys := storetest.Keys(3000)
	for lost, deadline := 0, time.Now().Add(time.Minute); lost < 10; keys = keys[3:] {
		if len(keys) == 0 || time.Now().After(deadline) {
			t.Fatalf("only %d replies were lost", lost)
		}
		lose.Store(true)
		storetest.T{T: t}.Must(storetest.CheckHistory(t.Context(), keys[:3], stores...))
		if !lose.Load() {
			lost++
		}
	}
}
