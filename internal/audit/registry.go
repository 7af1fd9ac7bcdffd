package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zstd"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const registryKey = "audit:chains"

// LogPrefix begins the name of each chain's log in the store.
const LogPrefix = "audit:log:"

func logName(chain string) string { return LogPrefix + chain }
func headKey(chain string) string { return "audit:head:" + chain }

func entryPlace(chain string, p store.Position) string {
	return logName(chain) + ":" + strconv.FormatInt(int64(p), 10)
}

// head records the last seq and position of a chain. A log that ends before its head has been
// cut.
type head struct {
	Seq      uint64         `json:"seq"`
	Position store.Position `json:"position"`
	// Lag is the longest that any record of the chain was stored after it began. Zero means that it is not known.
	Lag store.Position `json:"lag,omitzero"`
}

// registry is the one record that lists the chains.
type registry struct {
	Chains map[string]listing `json:"chains"`
	// Horizon is the latest cutoff that retention has applied. Every entry that it has deleted
	// is older.
	Horizon store.Position `json:"horizon,omitzero"`
	// Rebuilt is when a process found its own chain missing from the list. The store has then
	// lost data, and other chains may be missing too.
	Rebuilt store.Position `json:"rebuilt,omitzero"`

	token store.Token
}

// listing is what the registry knows of one chain.
type listing struct {
	// First is the first seq that retention has kept.
	First uint64 `json:"first"`
	// Expired means that retention has kept nothing, and may delete the head.
	Expired bool `json:"expired,omitzero"`
	// Headless is when retention first found the head missing although the chain had not
	// expired.
	Headless store.Position `json:"headless,omitzero"`
}

// withHead returns the listing updated for a chain whose head is h. A chain that has new
// records is no longer expired.
func (e listing) withHead(h head) listing {
	return listing{First: e.First, Expired: e.Expired && h.Seq < e.First}
}

func (r *registry) ids() []string { return slices.Sorted(maps.Keys(r.Chains)) }

// removed reports whether retention has removed a chain that was listed.
func (r *registry) removed(chain string) bool {
	_, listed := r.Chains[chain]
	return !listed && r.Horizon != 0
}

// relist adds back a chain that the store has lost, and notes the time so that Verify reports
// the loss.
func (r *registry) relist(chain string, now store.Position) {
	r.Chains[chain] = listing{First: 1}
	r.Rebuilt = now
}

// chains reads what all processes have stored, and keeps the registry.
type chains struct {
	store        store.Store
	keys         *keyring.Keyring
	decompressor *zstd.Decoder
}

func newChains(s store.Store, k *keyring.Keyring) chains { return chains{s, k, newDecompressor()} }

func (cs chains) now() store.Position { return store.PositionAt(cs.store.Now()) }

// loadRegistry returns an empty registry when the store has none.
func (cs chains) loadRegistry(ctx context.Context) (*registry, error) {
	record, err := store.GetOne(ctx, cs.store, registryKey)
	if err != nil {
		return nil, err
	}
	if !record.Exists() {
		return &registry{Chains: map[string]listing{}}, nil
	}
	r, err := keyring.UnsealValue[registry](cs.keys, registryKey, record.Value)
	if err != nil {
		return nil, fmt.Errorf("the list of audit chains (%s): %w", registryKey, err)
	}
	r.token = record.Token
	return &r, nil
}

// saveRegistry reports false if the registry has changed since it was loaded.
func (cs chains) saveRegistry(ctx context.Context, r *registry) (bool, error) {
	w := store.Write{Key: registryKey, If: r.token, Token: store.NewToken(), Value: keyring.SealValue(cs.keys, registryKey, r)}
	result, err := store.Swap(ctx, cs.store, w)
	if result.Applied {
		r.token = w.Token
	}
	return result.Applied, err
}

// updateRegistry loads the registry, calls change, and saves the result if change returns
// true. It starts again after a conflict.
func (cs chains) updateRegistry(ctx context.Context, change func(*registry) bool) error {
	for {
		r, err := cs.loadRegistry(ctx)
		if err != nil || !change(r) {
			return err
		}
		if saved, err := cs.saveRegistry(ctx, r); saved || err != nil {
			return err
		}
	}
}

// ensureListed fails unless the registry can be taken to list every chain. While PostgreSQL is away it cannot,
// because a Redis that was emptied knows nothing of the chains there.
func (l *Log) ensureListed(ctx context.Context) error {
	if err := store.HistoryOf(l.store).CheckHistory(ctx); err != nil {
		return err
	}
	return l.listOwnChain(ctx)
}

// listOwnChain registers this process's chain again if the registry has lost it.
func (l *Log) listOwnChain(ctx context.Context) error {
	latest := store.Position(l.writer.latest.Load())
	if latest == 0 {
		return nil
	}
	return l.chains.updateRegistry(ctx, func(r *registry) bool {
		if _, listed := r.Chains[l.writer.chain]; listed || latest < r.Horizon {
			return false
		}
		r.relist(l.writer.chain, l.chains.now())
		return true
	})
}

// loadHead returns a chain's head and its token. The token is Absent if the head is missing or
// cannot be decrypted.
func (cs chains) loadHead(ctx context.Context, chain string) (head, store.Token, error) {
	record, err := store.GetOne(ctx, cs.store, headKey(chain))
	if err != nil {
		return head{}, store.Absent, err
	}
	if h, err := keyring.UnsealValue[head](cs.keys, headKey(chain), record.Value); err == nil {
		return h, record.Token, nil
	}
	return head{}, store.Absent, nil
}

// lastEntry returns the last entry of a chain before a position, or the very last if before is
// zero. It returns the zero Entry if there is none.
func (cs chains) lastEntry(ctx context.Context, chain string, before store.Position) (store.Entry, error) {
	entries, err := cs.store.Read(ctx, logName(chain), store.Span{After: before, Limit: 1, Reverse: true})
	if len(entries) == 0 {
		return store.Entry{}, err
	}
	return entries[0], err
}
