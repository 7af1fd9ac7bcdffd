package audit

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	minSweepInterval = 100 * time.Millisecond
	maxSweepInterval = time.Minute
)

// errRaced ends a sweep that another replica's change has made out of date.
var errRaced = errors.New("the list of audit chains changed")

func (l *Log) maintain(ctx context.Context) {
	interval := maxSweepInterval
	if l.retention > 0 {
		interval = min(max(l.retention/10, minSweepInterval), maxSweepInterval)
	}
	for ; ctx.Err() == nil; sleep(ctx, interval) {
		err := l.listOwnChain(ctx)
		if err == nil {
			err = l.sweep(ctx)
		}
		if err != nil && !errors.Is(err, errRaced) && ctx.Err() == nil {
			l.logger.Warn("audit retention is put off", "error", err)
		}
	}
}

// cutoff returns the position before which entries have expired, or zero.
func (l *Log) cutoff() store.Position {
	if l.retention <= 0 {
		return 0
	}
	return max(store.PositionAt(l.store.Now().Add(-l.retention)), 0)
}

// sweep applies retention to every chain. It records each deletion in the registry before
// making it. That way a concurrent Verify, or one after a crash, does not mistake the deletion
// for tampering.
func (l *Log) sweep(ctx context.Context) error {
	cutoff := l.cutoff()
	if cutoff == 0 || errors.Is(store.HistoryOf(l.store).CheckHistory(ctx), store.ErrHistoryNotConfigured) {
		return nil
	}
	r, err := l.chains.loadRegistry(ctx)
	if err != nil {
		return err
	}
	s := sweeper{log: l, registry: r, cutoff: cutoff}
	for _, chain := range r.ids() {
		// While PostgreSQL is away, the chains whose backlog in Redis has expired are still trimmed.
		if err := s.sweepChain(ctx, chain); err != nil && !errors.Is(err, store.ErrHistoryAway) {
			return err
		}
	}
	if r.Rebuilt == 0 || r.Rebuilt >= cutoff {
		return nil
	}
	r.Rebuilt = 0
	return s.save(ctx)
}

type sweeper struct {
	log      *Log
	registry *registry
	cutoff   store.Position
}

func (s sweeper) save(ctx context.Context) error {
	s.registry.Horizon = max(s.registry.Horizon, s.cutoff)
	saved, err := s.log.chains.saveRegistry(ctx, s.registry)
	if err == nil && !saved {
		return errRaced
	}
	return err
}

func (s sweeper) sweepChain(ctx context.Context, chain string) error {
	h, token, err := s.log.chains.loadHead(ctx, chain)
	if err != nil {
		return err
	}
	expired, err := s.log.chains.lastEntry(ctx, chain, s.cutoff)
	if err != nil {
		return err
	}
	// First is computed from the last expired entry, and not from the first entry that is
	// left. Otherwise a sweep would hide that someone had cut off the start of a chain.
	entry := s.registry.Chains[chain]
	_, lastExpired := s.log.chains.seqs(chain, expired)
	entry.First = max(entry.First, lastExpired+1)
	entry = s.updateListing(entry, h, token != store.Absent)
	if entry != s.registry.Chains[chain] {
		s.registry.Chains[chain] = entry
		if err := s.save(ctx); err != nil {
			return err
		}
	}
	if expired.Position != 0 {
		if err := s.log.store.Trim(ctx, logName(chain), expired.Position+1); err != nil {
			return err
		}
	}
	if !entry.Expired || h.Position >= s.cutoff {
		return nil
	}
	// If someone else has deleted the entries, nothing has trimmed the log, and it would keep PostgreSQL's partitions.
	// A head without a seq has the position of an entry that is still on its way, which First does not cover.
	if h.Seq > 0 {
		if err := s.log.store.Trim(ctx, logName(chain), h.Position+1); err != nil {
			return err
		}
	}
	return s.remove(ctx, chain, token)
}

// updateListing marks a chain as expired if its head is older than the cutoff. A chain without
// a head expires one retention period after that was first noticed, so that Verify reports the
// missing head until then.
func (s sweeper) updateListing(entry listing, h head, hasHead bool) listing {
	switch {
	case hasHead && h.Position < s.cutoff:
		return listing{First: max(entry.First, h.Seq+1), Expired: true}
	case hasHead:
		return entry.withHead(h)
	case entry.Expired:
	case entry.Headless == 0:
		entry.Headless = s.log.chains.now()
	case entry.Headless < s.cutoff:
		entry.Expired = true
	}
	return entry
}

// remove takes an empty chain out of the registry. The chain's process may still be running,
// only idle. So the head is deleted first: the process's next commit then conflicts, and it
// registers the chain again.
func (s sweeper) remove(ctx context.Context, chain string, headToken store.Token) error {
	if last, err := s.log.chains.lastEntry(ctx, chain, 0); err != nil || last.Position != 0 {
		return err
	}
	result, err := store.Swap(ctx, s.log.store, store.Write{Key: headKey(chain), If: headToken})
	if err != nil || !result.Applied {
		return err
	}
	delete(s.registry.Chains, chain)
	return s.save(ctx)
}
