package steps

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// pageSize is how many entries one round trip reads. A run of 10,000 steps needs only one, even on a gateway
// that has never seen it.
const pageSize = 12_000

// gap says why a run may have steps that its log lacks.
type gap = expr.StepsError

const (
	expiredGap gap = "the run's older steps have expired (runs.keep)"
	unkeptGap  gap = "the run made calls while no condition read steps, and those were not kept"

	tooLarge expr.StepsError = "the run has too many steps"
)

// Read returns a run's steps, with every one that was stored before Read was called.
func (s *Steps) Read(ctx context.Context, run string) (*View, error) {
	r := s.cache.run(run)
	begunBefore := r.begun.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended <= begunBefore {
		r.ended = r.begun.Add(1)
		// Other calls share this read, so it must not end with this one. The store has its own time limit.
		r.err = s.refresh(context.WithoutCancel(ctx), r)
		s.cache.weigh(r)
	}
	if r.err != nil {
		return nil, r.err
	}
	r.list.shared = true
	return &View{of: s, run: r, steps: slices.Clip(r.list.steps), Position: r.list.last, missing: r.missing, tooLarge: r.list.tooLarge()}, nil
}

// gapOf returns the gap that a run's records show. The first is its expired note, and the others are from Unkept.
func gapOf(stored []store.Record) gap {
	switch slices.IndexFunc(stored, store.Record.Exists) {
	case -1:
		return ""
	case 0:
		return expiredGap
	default:
		return unkeptGap
	}
}

// refresh reads the entries that a run's list lacks, and its gap in the same round trip. It begins with the last
// entry that the list has. If that is gone, the log has expired or the store has lost writes, and the list is made anew.
func (s *Steps) refresh(ctx context.Context, r *cachedRun) error {
	log, gapKeys := logName(r.name), append([]string{expiredKey(r.name)}, s.options.Unkept(r.name)...)
	for !r.list.tooLarge() {
		last := r.list.last
		entries, gaps, err := store.ReadAndGet(ctx, s.store, log, max(last-1, 0), pageSize, gapKeys...)
		if err != nil {
			return err
		}
		r.missing = gapOf(gaps)
		if last != 0 && (len(entries) == 0 || entries[0].Position != last) {
			r.list = newList()
			continue
		}
		for _, stored := range entries {
			if stored.Position == last || r.list.tooLarge() {
				continue
			}
			e, err := keyring.UnsealValue[entry](s.keys, log, stored.Data)
			if err != nil {
				return err
			}
			r.list.apply(e, stored.Position)
		}
		if len(entries) < pageSize {
			break
		}
	}
	return nil
}
