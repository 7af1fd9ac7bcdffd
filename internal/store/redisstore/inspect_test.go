package redisstore

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/storetest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func TestSource(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"one server, as the manual's user": func(t *testing.T) string {
			server := redistest.Start(t)
			addUser(t, "toolgw", server)
			return strings.Replace(server.URL, "://", "://toolgw:PASSWORD@", 1)
		},
		"sentinel": func(t *testing.T) string { return redistest.StartSentinel(t, 1).URL },
		"cluster":  func(t *testing.T) string { return redistest.StartCluster(t, 0).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := connect(t, start(t))
			for _, test := range []func(storetest.T, *Store){testInspect, testKeys, testDigests} {
				test(storetest.T{T: t, Store: s}, s)
			}
		})
	}
}

func testInspect(t storetest.T, s *Store) {
	places := []store.Place{{Index: "a", Score: 0}, {Index: "b", Score: store.MaxNumber}}
	before := s.Now()
	t.Apply(store.Write{Key: "placed", Token: 1, Value: []byte("v"), TTL: time.Hour, Join: places}, store.Write{Key: "plain", Token: 3})
	found, err := s.Inspect(t.Context(), "placed", "absent", "plain")
	t.Must(err)
	placed, absent, plain := found[0], found[1], found[2]
	slices.SortFunc(placed.Places, func(a, b store.Place) int { return strings.Compare(a.Index, b.Index) })
	if placed.Key != "placed" || string(placed.Value) != "v" || !slices.Equal(placed.Places, places) ||
		placed.Expires.Sub(before).Round(time.Hour) != time.Hour {
		t.Errorf("got %+v", placed)
	}
	if absent.Exists() || plain.Token != 3 || !plain.Expires.IsZero() || plain.Places != nil {
		t.Errorf("got %+v and %+v", absent, plain)
	}
}

func testKeys(t storetest.T, s *Store) {
	var want, got []string
	for i := range 100 {
		var writes []store.Write
		for _, prefix := range []string{"x]*/", "y^-long/", "y]*/", "other/"} {
			key := prefix + strconv.Itoa(i)
			writes = append(writes, store.Write{Key: key, Token: 1, Join: []store.Place{{Index: "x]*/index"}}})
		}
		t.Apply(writes...)
		want = append(want, writes[0].Key, writes[1].Key)
	}
	for keys, err := range s.Keys(t.Context(), "x]*/", "y^-long/") {
		t.Must(err)
		got = append(got, keys...)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(slices.Compact(got), want) {
		t.Errorf("got %v", got)
	}
}

// testDigests adds more digests to one shard than its first set takes.
func testDigests(t storetest.T, s *Store) {
	var digests []store.Digest
	for i := range 2 * (digestsInSet + 50) {
		digests = append(digests, store.Digest{Group: "g", Key: nameIn(7, strconv.Itoa(i)+"/"), Expires: s.Now().Add(time.Hour)})
	}
	added := len(digests) / 2
	for some := range slices.Chunk(digests[:added], 100) {
		t.Must(s.AddDigests(t.Context(), some...))
	}
	var has []bool
	for some := range slices.Chunk(digests, 100) {
		answers, err := s.HasDigests(t.Context(), some...)
		t.Must(err)
		has = append(has, answers...)
	}
	if slices.Contains(has[:added], false) || slices.Contains(has[added:], true) {
		t.Errorf("of %d digests the first half was added, and got %v", len(digests), has)
	}
	_, sets := setsOf(digests[0])
	if size, ttl := s.servers.client.SCard(t.Context(), sets[0]).Val(), s.servers.client.PTTL(t.Context(), sets[0]).Val(); size != digestsInSet || ttl < time.Hour {
		t.Errorf("the first set has %d members, and lives for %v", size, ttl)
	}
}
