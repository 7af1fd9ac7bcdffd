package redisstore

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// The headroom is a tenth of maxmemory, up to maxHeadroom. Space is short once as much again
	// is all that is spare.
	headroomPart = 10
	maxHeadroom  = 256 << 20
	// Memory is measured every measureEvery, and sooner once commits may have used a good part of
	// what was spare. Redis needs a few times the bytes of a small record to hold it.
	measureEvery = time.Second
	overheadRate = 4
)

// pastLimitScript is commitScript for a server that has reached maxmemory. Redis checks its memory
// only at a script's first write, and lets one pass that needs none. This PERSIST changes nothing,
// because the clock never expires.
var pastLimitScript = redis.NewScript("redis.call('PERSIST', KEYS[1])\n" + witnessSource + commitSource)

// headroom tells when Redis is nearly full. The gateway then takes no new calls, which leaves the
// rest of the memory for revocations, for retention and for the results of calls that were sent.
type headroom struct {
	log   *slog.Logger
	full  atomic.Bool
	spare atomic.Int64
	space atomic.Pointer[store.Space]
	// refusals counts the commits that found a server at its maxmemory.
	refusals atomic.Int64
	// allowance is how many more bytes may be committed before memory is measured again.
	allowance atomic.Int64
	wake      chan struct{}
}

func newHeadroom(log *slog.Logger) *headroom {
	h := &headroom{log: log, wake: make(chan struct{}, 1)}
	h.spare.Store(store.Plenty)
	h.space.Store(&store.Space{})
	return h
}

// Room implements store.Store.
func (s *Store) Room() error {
	if s.headroom.full.Load() {
		return store.ErrFull
	}
	return nil
}

// Spare implements store.Store.
func (s *Store) Spare() int64 { return s.headroom.spare.Load() }

// Space implements store.Store.
func (s *Store) Space() store.Space { return *s.headroom.space.Load() }

func (h *headroom) setFull(full bool) {
	switch was := h.full.Swap(full); {
	case full && !was:
		h.log.Error("Redis is full, so new calls are refused; raise its maxmemory, set history.postgres or shorten audit.retention")
	case was && !full:
		h.log.Info("Redis has room again")
	}
}

// spend notes the size of a commit.
func (h *headroom) spend(bytes int) {
	if h.allowance.Add(-int64(bytes)) >= 0 || h.full.Load() {
		return
	}
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// runPastLimit runs commitScript. A run that a full server refuses has changed nothing, and is sent
// again to go past the limit. That adds little, because Room reports store.ErrFull from then on.
func (cm *committer) runPastLimit(ctx context.Context, runs []*run) {
	cm.servers.runAll(ctx, commitScript, runs, true)
	if !slices.ContainsFunc(runs, outOfMemory) {
		return
	}
	cm.headroom.refusals.Add(1)
	cm.headroom.setFull(true)
	refused := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !outOfMemory(r) })
	cm.servers.runAll(ctx, pastLimitScript, refused, true)
}

// outOfMemory searches the whole error, because Redis 6.2 puts the script's name first.
func outOfMemory(r *run) bool {
	return r.err != nil && strings.Contains(r.err.Error(), "OOM command not allowed")
}

// followMemory keeps Room, Spare and Space up to date until the store is closed.
func (s *Store) followMemory() {
	tick := time.NewTicker(measureEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-s.headroom.wake:
		case <-s.life.Done():
			return
		}
		s.measureMemory(s.life)
	}
}

// measureMemory updates Room, Spare and Space. It changes nothing if Redis does not answer.
func (s *Store) measureMemory(ctx context.Context) {
	h := s.headroom
	wasFull, refusals := h.full.Load(), h.refusals.Load()
	least, err := s.fullest(ctx, wasFull)
	if err != nil {
		h.allowance.Store(math.MaxInt64) // try again at the next tick, and not at every commit
		return
	}
	h.space.Store(&least.space)
	spare := least.spare
	h.allowance.Store(spare / overheadRate)
	if !least.short {
		spare = store.Plenty
	}
	h.spare.Store(spare)
	switch {
	case spare <= 0:
		h.setFull(true)
	case wasFull && s.Ping(ctx) == nil && h.refusals.Load() == refusals: // some services hide their limit from INFO
		h.setFull(false)
	}
}

// memory is what the fullest primary has left. short is set if any primary is short of memory.
type memory struct {
	spare int64
	short bool
	space store.Space
}

func (s *Store) fullest(ctx context.Context, full bool) (memory, error) {
	var mu sync.Mutex
	least := memory{spare: store.Plenty}
	measure := func(ctx context.Context, primary *redis.Client) error {
		info, err := s.servers.readInfo(ctx, primary)
		mu.Lock()
		defer mu.Unlock()
		spare, kept := spareMemory(info, full)
		least.spare, least.short = min(least.spare, spare), least.short || spare < kept
		if space := spaceOf(info, spare); least.space == (store.Space{}) || space.Free < least.space.Free {
			least.space = space
		}
		return err
	}
	err := s.servers.eachPrimary(ctx, measure)
	mu.Lock()
	defer mu.Unlock()
	return least, err
}

// spaceOf returns the size of a server. One that has no maxmemory is full when its machine is.
func spaceOf(info map[string]string, spare int64) store.Space {
	used := usedMemory(info)
	if spare != store.Plenty {
		return store.Space{Used: used, Free: spare}
	}
	if limit := cmp.Or(number(info, "maxmemory"), number(info, "total_system_memory")); limit > 0 {
		return store.Space{Used: used, Free: limit - used}
	}
	return store.Space{}
}

// spareMemory returns how many bytes a server can take before it is down to its headroom, and the
// size of that. A full server has to free a tenth more, so that it does not change state at every call.
func spareMemory(info map[string]string, full bool) (spare, kept int64) {
	limit := number(info, "maxmemory")
	if limit == 0 || strings.HasPrefix(info["maxmemory_policy"], "allkeys") || strings.HasPrefix(info["maxmemory_policy"], "volatile") {
		return store.Plenty, 0 // a server that evicts keys is meant to run at its limit
	}
	kept = min(limit/headroomPart, maxHeadroom)
	if full {
		kept += kept / 10
	}
	return limit - kept - usedMemory(info), kept
}

func usedMemory(info map[string]string) int64 {
	return number(info, "used_memory") - number(info, "mem_not_counted_for_evict")
}

// number returns a field of INFO, or zero if the server does not tell it.
func number(info map[string]string, name string) int64 {
	n, _ := strconv.ParseInt(info[name], 10, 64)
	return n
}
