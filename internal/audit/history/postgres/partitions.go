package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A table is partitioned by ranges of a time on the store's clock, in microseconds. The partition of table
// T for the times from A up to B is called T_A_B. One retention period has partitionsPerPeriod of them.
const partitionsPerPeriod = 30

// maxChanged is how many partitions one transaction should add or drop, since each takes several locks.
const maxChanged = 32

// partitions decides the ranges of new partitions.
type partitions struct{ width int64 }

func newPartitions(retention time.Duration) *partitions {
	return &partitions{width: min(max(retention/partitionsPerPeriod, time.Second), 30*24*time.Hour).Microseconds()}
}

// bounds are those of a partition: from is in it, and to is not.
type bounds struct{ from, to int64 }

func (b bounds) holds(t int64) bool { return b.from <= t && t < b.to }

func (b bounds) name(table string) string { return fmt.Sprintf("%s_%d_%d", table, b.from, b.to) }

// around returns the bounds of a new partition that holds t. Existing ones may have another width.
func (p *partitions) around(t int64, existing []bounds) bounds {
	b := bounds{t - t%p.width, t - t%p.width + p.width}
	for _, other := range existing {
		if other.to <= t {
			b.from = max(b.from, other.to)
		} else {
			b.to = min(b.to, other.from)
		}
	}
	return b
}

// few returns the start of some rising times, as far as maxChanged partitions of the present width hold them.
func (p *partitions) few(times []int64) []int64 {
	for i, count := 1, 1; i < len(times); i++ {
		if times[i]/p.width != times[i-1]/p.width {
			count++
		}
		if count > maxChanged {
			return times[:i]
		}
	}
	return times
}

// querier is a pool, a connection or a transaction.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func listPartitions(ctx context.Context, q querier, table string) ([]bounds, error) {
	rows, _ := q.Query(ctx, `select relname from pg_inherits join pg_class on oid = inhrelid where inhparent = $1::regclass`, table)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (b bounds, err error) {
		var name string
		if err = row.Scan(&name); err == nil {
			_, err = fmt.Sscanf(strings.TrimPrefix(name, table), "_%d_%d", &b.from, &b.to)
		}
		return b, err
	})
}

// cover gives a table a partition for each of some times. Call it before the transaction that adds the rows.
func (db *DB) cover(ctx context.Context, table string, times []int64) error {
	uncovered := func(existing []bounds) int {
		return slices.IndexFunc(times, func(t int64) bool {
			return !slices.ContainsFunc(existing, func(b bounds) bool { return b.holds(t) })
		})
	}
	return db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		if existing, err := listPartitions(ctx, pool, table); err != nil || uncovered(existing) < 0 {
			return err
		}
		return pgx.BeginTxFunc(ctx, pool, begin, func(tx pgx.Tx) error {
			if err := lockSchema(ctx, tx); err != nil {
				return err
			}
			existing, err := listPartitions(ctx, tx, table)
			for i := uncovered(existing); err == nil && i >= 0; i = uncovered(existing) {
				b := db.partitions.around(times[i], existing)
				existing = append(existing, b)
				// Attaching a table, unlike creating it as a partition, does not wait for readers.
				_, err = tx.Exec(ctx, fmt.Sprintf(`create table %[1]s (like %[2]s including all);
					alter table %[2]s attach partition %[1]s for values from (%[3]d) to (%[4]d)`, b.name(table), table, b.from, b.to))
			}
			return err
		})
	})
}

// dropBefore drops the partitions of a table that hold only times before t. It may leave some for a later call.
func (db *DB) dropBefore(ctx context.Context, table string, t int64) error {
	return db.dropUnused(ctx, table, func(context.Context, querier) (int64, error) { return t, nil })
}

// dropUnused is dropBefore for a time that depends on the database. It asks for that again once no one else can
// add rows.
func (db *DB) dropUnused(ctx context.Context, table string, firstUsed func(context.Context, querier) (int64, error)) error {
	unused := func(ctx context.Context, q querier) ([]bounds, error) {
		t, err := firstUsed(ctx, q)
		if err != nil {
			return nil, err
		}
		existing, err := listPartitions(ctx, q, table)
		existing = slices.DeleteFunc(existing, func(b bounds) bool { return b.to > t })
		return existing[:min(len(existing), maxChanged)], err
	}
	err := db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		if some, err := unused(ctx, pool); err != nil || len(some) == 0 {
			return err
		}
		return pgx.BeginTxFunc(ctx, pool, begin, func(tx pgx.Tx) error {
			if err := lockSchema(ctx, tx); err != nil {
				return err
			}
			// Readers queue behind a drop that waits for its lock, as it does while pg_dump runs. So it soon gives up.
			if _, err := tx.Exec(ctx, `set local lock_timeout = '100ms'; lock table only `+table); err != nil {
				return err
			}
			some, err := unused(ctx, tx)
			for _, b := range some {
				if err == nil {
					_, err = tx.Exec(ctx, `drop table `+b.name(table))
				}
			}
			return err
		})
	})
	if codeOf(err) == lockNotAvailable {
		return nil
	}
	return err
}
