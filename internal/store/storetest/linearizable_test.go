package storetest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
)

// twoSteps compares, and then swaps whatever has happened since.
type twoSteps struct{ store.Store }

func (s twoSteps) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	w := batch.Writes[0]
	current, err := store.GetOne(ctx, s, w.Key)
	if err != nil || current.Token != w.If && current.Token != w.Token {
		return []store.Result{{Current: current}}, err
	}
	time.Sleep(time.Millisecond)
	w.Blind = true
	return s.Store.Commit(ctx, store.Batch{Writes: []store.Write{w}})
}

// lagging answers a read with what the read before it found, as a replica might.
type lagging struct {
	store.Store
	found sync.Map
}

func (s *lagging) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	records, err := s.Store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	if earlier, ok := s.found.Swap(keys[0], records); ok {
		return earlier.([]store.Record), nil
	}
	return records, nil
}

// forgetful acknowledges a quarter of the writes without making them.
type forgetful struct{ store.Store }

func (s forgetful) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if batch.Writes[0].Token%8 == 1 {
		return []store.Result{{Applied: true}}, nil
	}
	return s.Store.Commit(ctx, batch)
}

func TestCheckHistoryCatchesBrokenStores(t *testing.T) {
	for name, spoil := range map[string]func(store.Store) store.Store{
		"a swap in two steps": func(s store.Store) store.Store { return twoSteps{s} },
		"stale reads":         func(s store.Store) store.Store { return &lagging{Store: s} },
		"forgotten writes":    func(s store.Store) store.Store { return forgetful{s} },
	} {
		t.Run(name, func(t *testing.T) {
			if err := CheckHistory(t.Context(), Keys(100), spoil(memory.New())); !errors.Is(err, errNotLinearizable) {
				t.Errorf("the check gave %v", err)
			}
		})
	}
}
