package embedded

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/toolgw/toolgw/internal/store"
)

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	if span.Limit < 1 {
		return nil, store.ErrLimit
	}
	if span.Wait <= 0 || span.Reverse {
		return s.read(ctx, log, span)
	}
	timeout := time.NewTimer(span.Wait)
	defer timeout.Stop()
	for {
		appended := s.signals.subscribe(log)
		if entries, err := s.read(ctx, log, span); err != nil || len(entries) > 0 {
			return entries, err
		}
		select {
		case <-appended:
		case <-timeout.C:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.life.Done():
			return nil, errClosed
		}
	}
}

func (s *Store) read(ctx context.Context, log string, span store.Span) (entries []store.Entry, err error) {
	err = s.view(ctx, func(from pebble.Reader) (err error) {
		entries, err = readSpan(from, log, span)
		return err
	})
	return entries, err
}

func readSpan(from pebble.Reader, log string, span store.Span) ([]store.Entry, error) {
	lower, upper := entryKey(log, 0), entryKey(log, end)
	switch after := entryKey(log, max(span.After, 0)); {
	case !span.Reverse:
		lower = append(after, 0)
	case span.After != 0:
		upper = after
	}
	var entries []store.Entry
	err := scan(from, lower, upper, span.Reverse, func(key, data []byte) (bool, error) {
		entries = append(entries, store.Entry{Position: store.Position(number(key[len(key)-8:])), Data: slices.Clone(data)})
		return len(entries) < span.Limit, nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, log string, at ...store.Position) (entries []store.Entry, err error) {
	err = s.view(ctx, func(from pebble.Reader) (err error) {
		entries, err = store.Gather(at, func(p store.Position) (store.Entry, error) {
			data, err := get(from, entryKey(log, p))
			if data == nil {
				return store.Entry{}, err
			}
			return store.Entry{Position: p, Data: data}, nil
		})
		return err
	})
	return entries, err
}

// Trim implements store.Store.
func (s *Store) Trim(ctx context.Context, log string, before store.Position) error {
	return s.submit(ctx, func(g *group) error {
		// Range tombstones slow reads down, so write none if there is nothing to delete.
		first, err := readSpan(g.batch, log, store.Span{Limit: 1})
		if err != nil || len(first) == 0 || first[0].Position >= before {
			return err
		}
		lower, upper := entryKey(log, first[0].Position), entryKey(log, before)
		size, err := s.db.EstimateDiskUsage(lower, upper)
		if err != nil {
			return err
		}
		g.garbage += size
		if g.ends[log] < before {
			delete(g.ends, log)
		}
		delete(g.storedEnds, log)
		return g.batch.DeleteRange(lower, upper, nil)
	})
}

func (g *group) append(a store.Append) error {
	last, err := g.end(a.Log)
	if err != nil {
		return err
	}
	if a.Position == 0 {
		a.Position = max(store.Position(g.clock.next()), last+1)
	}
	if a.Position <= last {
		return nil
	}
	g.ends[a.Log] = a.Position
	return g.batch.Set(entryKey(a.Log, a.Position), a.Data, nil)
}

// end returns the position of a log's last entry, or zero.
func (g *group) end(log string) (store.Position, error) {
	if last, ok := g.ends[log]; ok {
		return last, nil
	}
	if last, ok := g.storedEnds[log]; ok {
		return last, nil
	}
	last, err := readSpan(g.batch, log, store.Span{Limit: 1, Reverse: true})
	if err != nil || len(last) == 0 {
		return 0, err
	}
	return last[0].Position, nil
}
