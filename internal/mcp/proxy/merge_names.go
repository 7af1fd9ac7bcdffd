package proxy

import (
	"context"
	"maps"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	toolNamesLifetime = 30 * 24 * time.Hour
	// toolNamesStoreTime is how long the store has to save or load a member's names.
	toolNamesStoreTime = time.Second
)

// toolNames is the names of one member's tools. It includes those that are hidden from the caller,
// because a call that one member denies must not go to another member instead.
type toolNames struct {
	set map[string]bool
	// down is set if the member did not answer. set is then what it listed before.
	down bool
	// err is set if the store could not say what that was.
	err     error
	expires time.Time
}

// toolNameCache holds members' tool names in memory and in the store. The store lets a member keep
// its names while it is down, on every replica.
type toolNameCache struct {
	store store.Store
	keys  *keyring.Keyring
	cache *lru.Cache[string, toolNames]
}

func newToolNameCache(s store.Store, keys *keyring.Keyring) *toolNameCache {
	return &toolNameCache{store: s, keys: keys, cache: newCache[toolNames]()}
}

// key names what a member last listed to a caller, or to any caller if owner is empty.
func (c *toolNameCache) key(member config.Member, owner string) string {
	return "mcp/roster/" + c.keys.Name(member.Upstream.Name, owner)
}

// recent returns the names in memory, if they have not expired.
func (c *toolNameCache) recent(member config.Member, owner string) (toolNames, bool) {
	names, ok := c.cache.Get(c.key(member, owner))
	return names, ok && time.Now().Before(names.expires)
}

// keep puts names in memory.
func (c *toolNameCache) keep(member config.Member, owner string, names toolNames) {
	c.cache.Add(c.key(member, owner), names)
}

// purge forgets all the names in memory.
func (c *toolNameCache) purge() { c.cache.Purge() }

// save stores the names that a member has listed, for the caller and for all other callers.
func (c *toolNameCache) save(ctx context.Context, member config.Member, owner string, names map[string]bool) error {
	ctx, cancel := context.WithTimeout(ctx, toolNamesStoreTime)
	defer cancel()
	var batch store.Batch
	list := slices.Sorted(maps.Keys(names))
	for _, key := range []string{c.key(member, owner), c.key(member, "")} {
		batch.Writes = append(batch.Writes, store.Write{
			Key: key, Blind: true, Token: store.NewToken(), TTL: toolNamesLifetime, Value: keyring.SealValue(c.keys, key, list),
		})
	}
	_, err := c.store.Commit(ctx, batch)
	return err
}

// load adds to names what the member last listed to the caller, and what it last listed to anyone.
func (c *toolNameCache) load(ctx context.Context, member config.Member, owner string, names map[string]bool) error {
	ctx, cancel := context.WithTimeout(ctx, toolNamesStoreTime)
	defer cancel()
	keys := []string{c.key(member, owner), c.key(member, "")}
	records, err := c.store.Get(ctx, keys...)
	for i, record := range records {
		list, _ := keyring.UnsealValue[[]string](c.keys, keys[i], record.Value) // fails if nothing was ever stored
		for _, name := range list {
			names[name] = true
		}
	}
	return err
}
