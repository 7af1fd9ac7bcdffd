package redisstore

import (
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// follow makes a server the replica of another, and returns once it confirms writes.
func follow(t *testing.T, replica, primary *redistest.Server) {
	t.Helper()
	st := storetest.T{T: t}
	host, port, _ := net.SplitHostPort(primary.Addr)
	st.Must(replica.Client.Do(t.Context(), "replicaof", host, port).Err())
	st.Eventually("the replica to confirm a write", func() bool {
		pipeline := primary.Client.Pipeline()
		pipeline.Publish(t.Context(), "test", "")
		wait := pipeline.Do(t.Context(), "wait", 1, 100)
		_, err := pipeline.Exec(t.Context())
		return err == nil && wait.Val() == int64(1) && hasReplica(parseInfo(primary.Client.Info(t.Context()).Val()))
	})
}

func TestReplicasFollowThePrimary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps := newPrimaries(Options{Replicas: FollowReplicas, Log: slog.New(slog.DiscardHandler)})
		const replica = "connected_slaves:1 master_repl_offset:9 slave0:"
		for _, step := range []struct {
			what, info string
			after      time.Duration
			want       int
		}{
			{"alone", "connected_slaves:0", 0, 0},
			{"a replica is being sent its copy", replica + "state=send_bulk,offset=0,lag=0", 0, 0},
			{"it loads that copy", replica + "state=online,offset=0,lag=0", 0, 0},
			{"it has caught up", replica + "state=online,offset=9,lag=0", 0, 1},
			{"it has just left, perhaps to be promoted", "connected_slaves:0", replicaGrace - time.Second, 1},
			{"it stays away", "connected_slaves:0", time.Second, 0},
			{"it is back", replica + "state=online,offset=9,lag=1", 0, 1},
			{"it has long been silent", replica + "state=online,offset=9,lag=16", replicaGrace, 0},
			{"the service gives only a number", "connected_slaves:2", 0, 1},
			{"a promoted replica has none of its own", "run_id:other connected_slaves:0", 0, 0},
			{"the service says nothing of replicas", "", 0, 0},
		} {
			time.Sleep(step.after)
			ps.note("a", parseInfo(strings.ReplaceAll(step.info, " ", "\r\n")), false)
			if got, _ := ps.needed("a"); got != step.want {
				t.Errorf("%s: %d replicas must confirm, want %d", step.what, got, step.want)
			}
		}
	})
}

func TestAReplicaThatComesLaterMustConfirm(t *testing.T) {
	t.Parallel()
	primary, replica := redistest.Start(t), redistest.Start(t)
	s := connectWith(t, primary.URL, Options{Replicas: FollowReplicas})
	st := storetest.T{T: t, Store: s}
	st.Apply(store.Write{Key: "alone", Token: 1})
	follow(t, replica, primary)
	st.Eventually("the replica to be noticed", s.servers.primaries.waitsForAny)
	replica.Pause()
	wantError(t, s.Ping(t.Context()), "0 of the 1 replicas")
}

func TestAServiceThatRefusesWaitAndSectionsOfInfo(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	follow(t, redistest.Start(t), primary)
	url := startService(t, primary, func(command []string) []string {
		if command[0] == "wait" || command[0] == "info" && len(command) > 1 {
			return refusal("ERR unknown command")
		}
		return command
	}).url
	storetest.T{T: t, Store: connectWith(t, url, Options{Replicas: FollowReplicas})}.Apply(store.Write{Key: "k", Token: 1})
	wantError(t, connectWith(t, url, Options{Replicas: 1}).Ping(t.Context()), "unknown command")
}
