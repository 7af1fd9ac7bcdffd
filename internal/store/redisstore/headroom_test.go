package redisstore

import (
	"errors"
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func TestRoomEndsBeforeMaxmemory(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	s := connect(t, redistest.Start(t, "--maxmemory", strconv.Itoa(limit)).URL)
	st := storetest.T{T: t, Store: s}
	entries, whileShort := 0, 0
	for ; s.Room() == nil; entries++ {
		if s.Spare() != store.Plenty {
			whileShort++
		}
		st.Commit(store.Batch{Appends: []store.Append{{Log: "l", Data: make([]byte, 8<<10)}}})
	}
	if refusals := s.headroom.refusals.Load(); refusals > 0 || entries*8<<10 < limit/2 {
		t.Errorf("full after %d entries, and Redis refused %d commits", entries, refusals)
	}
	if whileShort == 0 || whileShort > entries/4 {
		t.Errorf("space was short for %d of %d entries", whileShort, entries)
	}
	st.Must(s.servers.client.Set(t.Context(), "of another program", make([]byte, 100<<10), 0).Err())

	st.Must(s.Trim(t.Context(), "l", store.MaxNumber))
	s.measureMemory(t.Context())
	st.Must(s.Room())
}

func TestCommitsGoPastMaxmemory(t *testing.T) {
	server, s, _ := start(t)
	commitPastMaxmemory(t, s, server.URL, server)
}

// commitPastMaxmemory is also a case of TestCluster, where only one of the servers is full.
func commitPastMaxmemory(t *testing.T, s *Store, url string, full *redistest.Server) {
	st := storetest.T{T: t, Store: s}
	st.Must(full.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	for i := range shards {
		st.Apply(store.Write{Key: strconv.Itoa(i), Token: 1, Join: []store.Place{{Index: "i"}}})
	}
	if members := st.Range("i", store.Page{Limit: 99}); len(members) != shards {
		t.Errorf("%d records were stored", len(members))
	}
	for _, s := range []*Store{s, connect(t, url)} {
		if err := s.Room(); !errors.Is(err, store.ErrFull) {
			t.Errorf("Room = %v", err)
		}
	}
	st.Must(full.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	st.Eventually("room", func() bool { return s.Room() == nil })
}

func TestSpareMemory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit, used, policy string
		full                bool
		want                int64
	}{
		{"1000", "500", "noeviction", false, 450},
		{"1000", "500", "noeviction", true, 440},
		{"1000", "500", "", false, 450},
		{"10737418240", "50", "noeviction", false, 10<<30 - maxHeadroom},
		{"1000", "1000", "allkeys-lru", false, store.Plenty},
		{"0", "500", "noeviction", false, store.Plenty},
		{"", "", "", false, store.Plenty},
	} {
		info := map[string]string{"maxmemory": c.limit, "used_memory": c.used, "maxmemory_policy": c.policy, "mem_not_counted_for_evict": "50"}
		if got, _ := spareMemory(info, c.full); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
