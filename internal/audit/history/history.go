// Package history makes Redis and PostgreSQL look like one store.
//
// Commits go only to Redis. A mover commits to PostgreSQL first and removes from Redis afterwards, and a reader
// asks Redis first and PostgreSQL afterwards, so a reader misses nothing that is being moved.
package history

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
)

// Options configures a Store.
type Options struct {
	// Logs has the prefixes of the logs that move.
	Logs []string
	// Retention is audit.retention.
	Retention time.Duration
	Log       *slog.Logger
}

// Store is a store whose history moves to PostgreSQL. It is safe for concurrent use.
type Store struct {
	// Store is Redis alone.
	store.Store
	db      *postgres.DB
	options Options
}

// New joins a store and a database. Closing the result closes both.
func New(live store.Store, db *postgres.DB, o Options) *Store {
	return &Store{Store: live, db: db, options: o}
}

// DB returns the database.
func (s *Store) DB() *postgres.DB { return s.db }

// Close implements store.Store.
func (s *Store) Close() error {
	s.db.Close()
	return s.Store.Close()
}

// ReadAndGet implements store.BothReader. It is only for names that do not move.
func (s *Store) ReadAndGet(ctx context.Context, log string, after store.Position, limit int, keys ...string) ([]store.Entry, []store.Record, error) {
	return store.ReadAndGet(ctx, s.Store, log, after, limit, keys...)
}

// mayHaveMoved reports whether a reader must ask PostgreSQL too, about a name that moves if it has one of some
// prefixes. Call it after reading Redis.
func (s *Store) mayHaveMoved(_ context.Context, name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
