package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	if span.Limit < 1 {
		return nil, store.ErrLimit
	}
	timeout := time.NewTimer(span.Wait)
	defer timeout.Stop()
	for {
		entries, changed, err := s.readNow(ctx, log, span)
		if err != nil || len(entries) > 0 || span.Wait <= 0 || span.Reverse {
			return entries, err
		}
		select {
		case <-changed:
		case <-timeout.C:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// readNow reads without waiting. It also returns a channel that is closed by
// the next append to any log, and by Close.
func (s *Store) readNow(ctx context.Context, log string, span store.Span) ([]store.Entry, <-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, nil, err
	}
	inOrder := slices.All[[]store.Entry]
	wanted := func(p store.Position) bool { return p > span.After }
	if span.Reverse {
		inOrder = slices.Backward[[]store.Entry]
		wanted = func(p store.Position) bool { return span.After == 0 || p < span.After }
	}
	var entries []store.Entry
	for _, e := range inOrder(s.logs[log]) {
		if len(entries) == span.Limit {
			break
		}
		if wanted(e.Position) {
			entries = append(entries, store.Entry{Position: e.Position, Data: slices.Clone(e.Data)})
		}
	}
	return entries, s.changed, nil
}

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	return store.Gather(at, func(p store.Position) (store.Entry, error) {
		i, found := slices.BinarySearchFunc(s.logs[log], p, func(e store.Entry, p store.Position) int { return cmp.Compare(e.Position, p) })
		if !found {
			return store.Entry{}, nil
		}
		return store.Entry{Position: p, Data: slices.Clone(s.logs[log][i].Data)}, nil
	})
}

// Trim implements store.Store.
func (s *Store) Trim(ctx context.Context, log string, before store.Position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	s.logs[log] = slices.DeleteFunc(s.logs[log], func(e store.Entry) bool { return e.Position < before })
	return nil
}

func (s *Store) append(a store.Append) {
	entries := s.logs[a.Log]
	var end store.Position
	if len(entries) > 0 {
		end = entries[len(entries)-1].Position
	}
	if a.Position == 0 {
		a.Position = max(store.PositionAt(s.nextTime()), end+1)
	}
	if a.Position <= end {
		return // a repeat
	}
	s.logs[a.Log] = append(entries, store.Entry{Position: a.Position, Data: slices.Clone(a.Data)})
	s.wakeReaders()
}

func (s *Store) wakeReaders() {
	close(s.changed)
	s.changed = make(chan struct{})
}
