// Package postgres keeps history in PostgreSQL. Like the store's back ends it only moves bytes: every value
// reaches it sealed, and every name as an id or a keyed digest.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
)

// timeout bounds one read or one transaction.
const timeout = 10 * time.Second

// DB is a database that holds history. It is safe for concurrent use.
type DB struct {
	pool       *pgxpool.Pool
	partitions *partitions
	// migrated is set once the schema is known to be this version's.
	migrated atomic.Bool
}

// Open returns the database at a URL without connecting to it. retention is audit.retention, which sets how
// long a time each new partition covers.
func Open(url string, retention time.Duration) (*DB, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the URL is not one that PostgreSQL's clients accept") // pgx's error quotes it
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	return &DB{pool: pool, partitions: newPartitions(retention)}, nil
}

// Close closes the connections.
func (db *DB) Close() { db.pool.Close() }

// use runs work within the time limit, once the schema is up to date. Every error that it returns is
// store.ErrHistoryAway, besides what it was.
func (db *DB) use(ctx context.Context, work func(context.Context, *pgxpool.Pool) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := db.Migrate(ctx)
	if err == nil {
		err = work(ctx, db.pool)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", store.ErrHistoryAway, err)
	}
	return nil
}

// transact is use for work that takes effect whole or not at all.
func (db *DB) transact(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	return db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return work(ctx, tx) })
	})
}
