package history

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Redis has a copy of each log's mark, which is written once a move is finished. It shows which logs are behind
// without a query, and so also while PostgreSQL is away. It consists of the mark (8 bytes) and the database's ID.
const markPrefix = "history:mark:"

// logBehind is a log that has entries after its mark.
type logBehind struct {
	log       string
	mark, end store.Position
	// database is the ID of the database that the mark is of.
	database string
}

func (s *Store) logsBehind(ctx context.Context, logs Logs) (behind []logBehind, _ error) {
	ends, err := logs.Ends(ctx)
	if err != nil || len(ends) == 0 {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(ends))
	keys := make([]string, len(names))
	for i, log := range names {
		keys[i] = markPrefix + log
	}
	marks, err := s.Live().Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	database := s.link.redis.last().ID
	for i, log := range names {
		b := logBehind{log: log, end: ends[log], database: database}
		if value := marks[i].Value; len(value) >= 8 && string(value[8:]) == database {
			b.mark = store.Position(binary.BigEndian.Uint64(value))
		}
		if b.mark < b.end {
			behind = append(behind, b)
		}
	}
	return behind, nil
}

// saveMark may put an older mark over a newer one. That costs only one more look at the log.
func (s *Store) saveMark(ctx context.Context, b logBehind, mark store.Position) error {
	_, err := store.Swap(ctx, s.Store, store.Write{
		Key: markPrefix + b.log, Blind: true, Token: store.NewToken(), TTL: s.options.Retention + time.Minute,
		Value: append(binary.BigEndian.AppendUint64(nil, uint64(mark)), b.database...),
	})
	return err
}

// Backlog is what the logs of all gateways have yet to move.
type Backlog struct {
	Records int64
	// Age is that of the oldest record, or zero.
	Age time.Duration
}

// LogBacklog needs only Redis.
func (s *Store) LogBacklog(ctx context.Context, logs Logs) (backlog Backlog, _ error) {
	behind, err := s.logsBehind(ctx, logs)
	if err != nil {
		return backlog, err
	}
	for _, b := range behind {
		oldest, err := s.Store.Read(ctx, b.log, store.Span{After: b.mark, Limit: 1})
		if err != nil {
			return backlog, err
		}
		if len(oldest) == 0 {
			continue
		}
		records, err := logs.CountFrom(ctx, b.log, oldest[0])
		if err != nil {
			return backlog, err
		}
		backlog.Records += records
		backlog.Age = max(backlog.Age, s.Now().Sub(time.UnixMicro(int64(oldest[0].Position))))
	}
	return backlog, nil
}
