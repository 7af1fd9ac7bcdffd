package postgres

import (
	"context"
	"errors"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
)

const entriesTable = "toolgw_entries"

// ErrMarkMoved means that a log's mark is no longer the given one, because another gateway has appended to the
// log, or because an earlier Append that returned an error had taken effect.
var ErrMarkMoved = errors.New("the log's mark has moved")

// Logs holds the older parts of logs. A log's mark is the position of the last entry that it has taken.
type Logs struct{ db *DB }

// Logs returns the database's logs.
func (db *DB) Logs() Logs { return Logs{db} }

// Marks returns the mark of each log that has entries.
func (l Logs) Marks(ctx context.Context) (map[string]store.Position, error) {
	marks := map[string]store.Position{}
	return marks, l.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		var log string
		var mark store.Position
		rows, _ := pool.Query(ctx, `select name, mark from toolgw_logs where mark > 0`)
		_, err := pgx.ForEachRow(rows, []any{&log, &mark}, func() error { marks[log] = mark; return nil })
		return err
	})
}

// Mark returns the mark of a log, or zero.
func (l Logs) Mark(ctx context.Context, log string) (mark store.Position, err error) {
	err = l.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		return pool.QueryRow(ctx, `select coalesce(max(mark), 0) from toolgw_logs where name = $1`, log).Scan(&mark)
	})
	return mark, err
}

// Append adds entries that follow a log's mark, and moves the mark: both or neither. It may leave entries at the
// end for another call, and returns the new mark. There must be at least one entry.
func (l Logs) Append(ctx context.Context, log string, mark store.Position, entries []store.Entry) (store.Position, error) {
	times := make([]int64, len(entries))
	for i, e := range entries {
		times[i] = int64(e.Position)
	}
	times = l.db.partitions.few(times)
	first, last := times[0], times[len(times)-1]
	if err := l.db.cover(ctx, entriesTable, times); err != nil {
		return 0, err
	}
	id, err := l.idOf(ctx, log)
	if err != nil {
		return 0, err
	}
	err = l.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		rows := pgx.CopyFromSlice(len(times), func(i int) ([]any, error) {
			if entries[i].Data == nil { // pgx would send that as NULL
				return []any{id, times[i], []byte{}}, nil
			}
			return []any{id, times[i], entries[i].Data}, nil
		})
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{entriesTable}, []string{"log", "position", "data"}, rows); err != nil {
			return err
		}
		// The mark goes last, so that a gateway that is paused during its COPY holds no lock on it.
		moved, err := tx.Exec(ctx, `update toolgw_logs set mark = $3, first = case mark when 0 then $4 else first end
			where id = $1 and mark = $2`, id, mark, last, first)
		if err == nil && moved.RowsAffected() == 0 {
			return ErrMarkMoved
		}
		return err
	})
	if errors.Is(err, ErrMarkMoved) {
		return 0, ErrMarkMoved
	}
	return store.Position(last), err
}

// idOf returns the id of a log, and gives it one if it has none.
func (l Logs) idOf(ctx context.Context, log string) (id int64, err error) {
	err = l.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		if err := pool.QueryRow(ctx, `select id from toolgw_logs where name = $1`, log).Scan(&id); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return pool.QueryRow(ctx, `insert into toolgw_logs (name) values ($1) on conflict (name) do update set name = $1 returning id`, log).Scan(&id)
	})
	return id, err
}

// Each of these returns no row for an unknown log, and one row without an entry if the span has none.
const (
	selectForward = `select mark, coalesce(position, 0), data from toolgw_logs l left join lateral (
		select position, data from toolgw_entries where log = l.id and position >= l.first and position > $2
		order by position limit $3) e on true where name = $1 order by 2`
	selectBackward = `select mark, coalesce(position, 0), data from toolgw_logs l left join lateral (
		select position, data from toolgw_entries where log = l.id and position >= l.first and position < $2
		order by position desc limit $3) e on true where name = $1 order by 2 desc`
)

// Read is store.Store's Read, without waiting. It also returns the mark that the log had at that instant.
func (l Logs) Read(ctx context.Context, log string, span store.Span) (entries []store.Entry, mark store.Position, err error) {
	query := selectForward
	if span.Reverse {
		query = selectBackward
		if span.After == 0 {
			span.After = math.MaxInt64
		}
	}
	err = l.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		var e store.Entry
		rows, _ := pool.Query(ctx, query, log, span.After, span.Limit)
		_, err := pgx.ForEachRow(rows, []any{&mark, &e.Position, &e.Data}, func() error {
			if e.Position != 0 {
				entries = append(entries, e)
			}
			return nil
		})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return entries, mark, nil
}

// Entries is store.Store's Entries.
func (l Logs) Entries(ctx context.Context, log string, at []store.Position) (entries []store.Entry, err error) {
	err = l.db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) (err error) {
		rows, _ := pool.Query(ctx, `select position, data from (
			select n, coalesce(e.position, 0) as position, data,
				coalesce(sum(octet_length(data)) over (order by n rows unbounded preceding exclude current row), 0) as before
			from unnest($2::bigint[]) with ordinality as wanted (position, n)
			left join toolgw_logs l on name = $1
			left join lateral (
				select position, data from toolgw_entries where log = l.id and position = wanted.position and wanted.position >= l.first limit 1
			) e on true) found where before < $3 order by n`, log, at, store.EntriesBytes)
		entries, err = pgx.CollectRows(rows, pgx.RowToStructByPos[store.Entry])
		return err
	})
	return entries, err
}

// Trim hides the entries of a log before a position, and forgets a log that has no others. DropTrimmed frees
// their space.
func (l Logs) Trim(ctx context.Context, log string, before store.Position) error {
	return l.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `delete from toolgw_logs where name = $1 and mark < $2`, log, before); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `update toolgw_logs l
			set first = coalesce((select min(position) from toolgw_entries where log = l.id and position >= $2), $2)
			where name = $1 and mark > 0 and first < $2`, log, before)
		return err
	})
}

// DropTrimmed drops the partitions before a position in which every entry has been trimmed. So it never takes
// anything that a reader could see, whichever retention each gateway has.
func (l Logs) DropTrimmed(ctx context.Context, before store.Position) error {
	return l.db.dropUnused(ctx, entriesTable, func(ctx context.Context, q querier) (used int64, err error) {
		err = q.QueryRow(ctx, `select least(min(first), $1) from toolgw_logs where mark > 0`, before).Scan(&used)
		return used, err
	})
}
