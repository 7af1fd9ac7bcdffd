package steps

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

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

// refresh reads a run's new entries and its gaps side by side, so that it waits for one round trip.
func (s *Steps) refresh(ctx context.Context, r *cachedRun) error {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		r.missing, err = s.gapOf(ctx, r.name)
		return err
	})
	reads.Go(func() error { return s.catchUp(ctx, r) })
	return reads.Wait()
}

func (s *Steps) gapOf(ctx context.Context, run string) (gap, error) {
	stored, err := s.store.Get(ctx, append([]string{expiredKey(run)}, s.options.Unkept(run)...)...)
	switch slices.IndexFunc(stored, store.Record.Exists) {
	case -1:
		return "", err
	case 0:
		return expiredGap, nil
	default:
		return unkeptGap, nil
	}
}

// catchUp reads the entries that a run's list lacks. It begins with the last one that the list has. If
// that is gone, the log has expired or the store has lost writes, and the list is made anew.
func (s *Steps) catchUp(ctx context.Context, r *cachedRun) error {
	log := logName(r.name)
	for !r.list.tooLarge() {
		last := r.list.last
		entries, err := s.store.Read(ctx, log, store.Span{After: max(last-1, 0), Limit: pageSize})
		if err != nil {
			return err
		}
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
