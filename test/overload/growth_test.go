package overload

import (
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/test/rig"
)

// diskUsed returns the bytes in the files of a gateway's embedded store.
func diskUsed(g *rig.Gateway) (size int64) {
	_ = filepath.WalkDir(filepath.Join(g.Dir, "data"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil { // Pebble may delete a file during the walk.
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func redisUsed(t *testing.T, client *redis.Client) int64 {
	t.Helper()
	used, err := strconv.ParseInt(client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return used
}

// spread calls do for 1 to n, on the given number of goroutines.
func spread(n, goroutines int, do func(i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				do(i)
			}
		})
	}
	wg.Wait()
}

func TestExpiredActionsGiveTheirSpaceBack(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		// Stored answers are encrypted, and so do not compress.
		const actions, answerSize = 2000, 48 << 10
		tool := rig.NewTool(t, blob(answerSize))
		c := rig.Config{Store: store, URL: tool.URL, Top: "audit: {retention: 2s}\n",
			Upstream: "dedupe: {window: 2s}, unlisted: allow, tools: {kept: {match: POST /kept, dedupe: {window: 1h}}}"}
		if store.Redis == nil {
			c.Top += longLease
		} else {
			c.Top += "store: {lease: 30s, redis: " + strconv.Quote(store.Redis.URL) + "}"
		}
		g := rig.Start(t, c)
		kept := g.Call(http.MethodPost, "/kept", order(0)).WantFresh(http.StatusCreated)
		spread(actions, 16, func(i int) {
			rig.Equal(t, "the status", g.Call(http.MethodPost, "/orders", order(i)).Status, http.StatusCreated)
		})
		tool.WantEffects(1 + actions)

		if store.Redis == nil {
			// Pebble keeps a few logs of 4 MiB to use again.
			rig.Until(t, "the disk is back down", func() bool { return diskUsed(g) < actions*answerSize/3 })
		} else {
			client := redis.NewClient(&redis.Options{Addr: store.Redis.Addr})
			defer client.Close()
			rig.Until(t, "Redis is back down", func() bool {
				keys, err := client.DBSize(t.Context()).Result()
				return err == nil && keys < 100 && redisUsed(t, client) < actions*answerSize/10
			})
		}
		g.Call(http.MethodPost, "/kept", order(0)).WantReplayOf(kept)
		g.Call(http.MethodPost, "/orders", order(1)).WantFresh(http.StatusCreated)
		tool.WantEffects(2 + actions)
	})
}
