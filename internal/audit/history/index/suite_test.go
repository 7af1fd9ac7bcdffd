package index_test

import (
	"testing"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keysOf(t testing.TB, s store.Store) *keyring.Keyring {
	t.Helper()
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New("a secret that only these tests use")})
	must(t, err)
	return keys
}

func openEmbedded(t testing.TB) store.Store {
	t.Helper()
	s, err := embedded.Open(t.TempDir(), nil)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openRedis(t testing.TB, url string) store.Store {
	t.Helper()
	s, err := redisstore.Open(t.Context(), url, redisstore.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func runSuite(t *testing.T, create func(*testing.T) store.Store) {
	t.Parallel()
	indextest.Run(t, func(t *testing.T) func() index.Index {
		s := create(t)
		keys := keysOf(t, s)
		return func() index.Index { return index.New(s, keys, indextest.Retention) }
	})
}

func TestMemory(t *testing.T) {
	runSuite(t, func(*testing.T) store.Store { return memory.New() })
}

func TestEmbedded(t *testing.T) {
	runSuite(t, func(t *testing.T) store.Store { return openEmbedded(t) })
}

func TestRedis(t *testing.T) {
	server := redistest.Start(t, "--appendonly", "no")
	runSuite(t, func(t *testing.T) store.Store {
		must(t, server.Client.FlushAll(t.Context()).Err())
		return openRedis(t, server.URL)
	})
}

func TestRedisCluster(t *testing.T) {
	cluster := redistest.StartCluster(t, 0)
	runSuite(t, func(t *testing.T) store.Store {
		for _, node := range cluster.Primaries() {
			must(t, node.Client.FlushAll(t.Context()).Err())
		}
		return openRedis(t, cluster.URL)
	})
}
