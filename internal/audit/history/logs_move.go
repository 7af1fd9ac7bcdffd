package history

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// One transaction takes entries until it has moveBytes or moveEntries.
	moveBytes   = 4 << 20
	moveEntries = 8192
	// Redis is asked for about readBytes at once, and at most readEntries, so that no call waits long for it.
	readBytes   = 512 << 10
	readEntries = 128
	// adoptAfter is how long the log of another gateway may stand still before this one moves it.
	adoptAfter = 2 * moveEvery
	// maxUpkeepPause is the longest time between two looks for partitions to drop.
	maxUpkeepPause = 10 * time.Second
)

// Logs is the feature that writes the logs that move.
type Logs interface {
	// Ends returns the position of the last entry of each log.
	Ends(ctx context.Context) (map[string]store.Position, error)
	// CountFrom returns how many records a log has from one of its entries on.
	CountFrom(ctx context.Context, log string, from store.Entry) (int64, error)
	// Relist makes Ends cover logs that reach to these positions, after Redis has lost data.
	Relist(ctx context.Context, ends map[string]store.Position) error
}

// logMover moves its gateway's own log at every step, so that the work is shared as the calls are. It moves any
// other log that has stood still, which is that of a gateway that has stopped or cannot reach the database.
type logMover struct {
	store *Store
	logs  Logs
	own   string
	// watched has the other gateways' logs that were behind at the last step.
	watched map[string]standstill
	// nextUpkeep is when partitions are next looked at.
	nextUpkeep time.Time
}

// standstill says since when no other gateway has moved a log, which now has this mark.
type standstill struct {
	mark  store.Position
	since time.Time
}

// LogMover returns the mover of the logs. own is the one that this gateway writes.
func (s *Store) LogMover(logs Logs, own string) Mover {
	return (&logMover{store: s, logs: logs, own: own}).step
}

func (m *logMover) step(ctx context.Context) (more bool, err error) {
	behind, err := m.store.logsBehind(ctx, m.logs)
	if err != nil {
		return false, err
	}
	watched := make(map[string]standstill, len(behind))
	for _, b := range behind {
		still, known := m.watched[b.log]
		if !known || still.mark != b.mark {
			still = standstill{b.mark, time.Now()}
		}
		if b.log == m.own || time.Since(still.since) >= adoptAfter {
			mark, full, failure := m.move(ctx, b)
			if failure == nil {
				still.mark, more = mark, more || full
			} else if !errors.Is(failure, postgres.ErrMarkMoved) {
				err = failure // one log that cannot be moved must not hold up the others
			}
		}
		watched[b.log] = still
	}
	m.watched = watched
	if err != nil {
		return false, err
	}
	return more, m.upkeep(ctx)
}

// move takes one batch of a log to PostgreSQL, and returns the mark that it left in Redis. full says that there may
// be more. With nothing to take, it still finishes the move of a gateway that died after its commit.
func (m *logMover) move(ctx context.Context, b logBehind) (_ store.Position, full bool, _ error) {
	s := m.store
	mark, err := s.db.Logs().Mark(ctx, b.log)
	if err != nil {
		return 0, false, err
	}
	entries, full, err := m.read(ctx, b.log, mark)
	if err == nil && len(entries) > 0 {
		mark, err = s.db.Logs().Append(ctx, b.log, mark, entries)
		full = full || mark != entries[len(entries)-1].Position
	}
	if err == nil {
		err = s.Confirm(ctx)
	}
	if err == nil {
		err = s.Store.Trim(ctx, b.log, mark)
	}
	if err != nil {
		return 0, false, err
	}
	if !full {
		mark = max(mark, b.end) // its last entries may have expired before they could move
	}
	return mark, full, s.saveMark(ctx, b, mark)
}

// read returns the entries for one transaction.
func (m *logMover) read(ctx context.Context, log string, after store.Position) (entries []store.Entry, full bool, _ error) {
	span := store.Span{After: after, Limit: 16}
	for bytes := 0; bytes < moveBytes && len(entries) < moveEntries; {
		page, err := m.store.Store.Read(ctx, log, span)
		entries = append(entries, page...)
		if err != nil || len(page) < span.Limit {
			return entries, false, err
		}
		pageBytes := 0
		for _, e := range page {
			pageBytes += len(e.Data)
		}
		bytes += pageBytes
		span.After = page[len(page)-1].Position
		span.Limit = min(1+len(page)*readBytes/(pageBytes+1), readEntries)
	}
	return entries, true, nil
}

func (m *logMover) upkeep(ctx context.Context) error {
	if time.Now().Before(m.nextUpkeep) {
		return nil
	}
	s := m.store
	if err := s.relist(ctx, m.logs); err != nil { // Redis may have been set back
		return err
	}
	if err := s.db.Logs().DropTrimmed(ctx, store.PositionAt(s.Now().Add(-s.options.Retention))); err != nil {
		return err
	}
	m.nextUpkeep = time.Now().Add(min(s.options.Retention/10, maxUpkeepPause))
	return nil
}

func (s *Store) relist(ctx context.Context, logs Logs) error {
	marks, err := s.db.Logs().Marks(ctx)
	if err != nil {
		return err
	}
	return logs.Relist(ctx, marks)
}
