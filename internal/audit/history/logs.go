package history

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// PostgreSQL has the start of a log, up to its mark, and Redis the end. They overlap, because Redis keeps the entry
// at the mark until the next move. A log in Redis is therefore never empty, and drops a batch that its writer sends
// again after a lost reply.

// Read implements store.Store. If a reverse read needs PostgreSQL while that is away, it returns the entries that
// Redis has, together with store.ErrHistoryAway.
func (s *Store) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	moved := func() bool { return s.mayHaveMoved(ctx, log, s.options.Logs...) }
	if !span.Reverse && span.Limit > 0 && moved() {
		return s.readForward(ctx, log, span)
	}
	entries, err := s.Store.Read(ctx, log, span)
	switch {
	case err != nil || span.Reverse && len(entries) == span.Limit || !moved():
		return entries, err
	case !span.Reverse: // a database was attached during the read
		return s.readForward(ctx, log, span)
	}
	if len(entries) > 0 {
		span.After, span.Limit = entries[len(entries)-1].Position, span.Limit-len(entries)
	}
	older, _, err := s.db.Logs().Read(ctx, log, span)
	return append(entries, older...), err
}

// readForward reads PostgreSQL up to the mark, and Redis from there. It then asks PostgreSQL again, because what it
// read in Redis follows on only if the mark has not moved meanwhile.
func (s *Store) readForward(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	var entries, live []store.Entry
	for first := true; ; first = false {
		moved, mark, err := s.db.Logs().Read(ctx, log, span)
		switch {
		case err != nil:
			return nil, err
		case len(moved) == span.Limit:
			return append(entries, moved...), nil
		case !first && mark <= max(span.After, 0):
			return append(entries, live...), nil
		}
		entries = append(entries, moved...)
		span.After, span.Limit = max(span.After, mark), span.Limit-len(moved)
		if len(entries) > 0 {
			span.Wait = 0
		}
		if live, err = s.Store.Read(ctx, log, span); err != nil {
			return nil, err
		}
	}
}

// Entries implements store.Store. While PostgreSQL is away, it stops before the first entry that Redis lacks.
func (s *Store) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	entries, err := s.Store.Entries(ctx, log, at...)
	first := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Position == 0 })
	if err != nil || first < 0 || !s.mayHaveMoved(ctx, log, s.options.Logs...) {
		return entries, err
	}
	var missing []store.Position
	for i, e := range entries {
		if e.Position == 0 {
			missing = append(missing, at[i])
		}
	}
	moved, err := s.db.Logs().Entries(ctx, log, missing)
	if err != nil && first == 0 {
		return nil, err
	}
	bytes := 0
	for i := range entries {
		absent := entries[i].Position == 0
		if bytes >= store.EntriesBytes || absent && len(moved) == 0 {
			return entries[:i], nil
		}
		if absent {
			entries[i], moved = moved[0], moved[1:]
		}
		bytes += len(entries[i].Data)
	}
	return entries, nil
}

// Trim implements store.Store. It trims Redis even if PostgreSQL is away, so that retention bounds the backlog.
func (s *Store) Trim(ctx context.Context, log string, before store.Position) error {
	if err := s.Store.Trim(ctx, log, before); err != nil || !s.mayHaveMoved(ctx, log, s.options.Logs...) {
		return err
	}
	return s.db.Logs().Trim(ctx, log, before)
}
