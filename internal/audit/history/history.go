// Package history makes Redis and PostgreSQL look like one store.
//
// Commits go only to Redis. A mover commits to PostgreSQL first and removes from Redis afterwards, and a reader
// asks Redis first and PostgreSQL afterwards, so a reader misses nothing that is being moved.
package history

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
)

// Options configures a Store.
type Options struct {
	// Logs has the prefixes of the logs that move. Each such log has one writer, which chooses its positions.
	Logs []string
	// Retention is audit.retention.
	Retention time.Duration
	// Secrets are those of the store's keyring.
	Secrets []secret.Text
	Log     *slog.Logger
}

// Store is a store whose history moves to PostgreSQL. It is safe for concurrent use.
type Store struct {
	// Store is Redis alone.
	store.Store
	db      *postgres.DB
	options Options
	link    *link
	trouble atomic.Pointer[error]
}

var _ store.WithHistory = (*Store)(nil)

// New joins a store and a database. Closing the result closes both.
//
// db is nil for a gateway whose config names none. Its Store is Redis alone, until it finds that another gateway
// has begun to move the history. From then on the history is away.
func New(live store.Store, db *postgres.DB, o Options) *Store {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	s := &Store{Store: live, db: db, options: o}
	if db == nil {
		s.db = postgres.Unreachable(store.ErrHistoryNotConfigured)
	}
	s.link = &link{redis: &linkRecord{store: live}, db: s.db, configured: db != nil, secrets: o.Secrets, log: o.Log}
	return s
}

// DB returns the database.
func (s *Store) DB() *postgres.DB { return s.db }

// Live returns Redis alone.
func (s *Store) Live() store.Store { return s.Store }

// Close implements store.Store.
func (s *Store) Close() error {
	s.db.Close()
	return s.Store.Close()
}

// ReadAndGet implements store.BothReader.
func (s *Store) ReadAndGet(ctx context.Context, log string, after store.Position, limit int, keys ...string) ([]store.Entry, []store.Record, error) {
	if s.mayHaveMoved(ctx, log, s.options.Logs...) {
		return store.ReadAndGet(ctx, struct{ store.Store }{s}, log, after, limit, keys...) // as a Read and a Get
	}
	return store.ReadAndGet(ctx, s.Store, log, after, limit, keys...)
}

// mayHaveMoved reports whether a reader must ask PostgreSQL too, about a name that moves if it has one of some
// prefixes. Call it after reading Redis.
func (s *Store) mayHaveMoved(ctx context.Context, name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) && s.link.inUse(ctx)
}

// CheckHistory implements store.WithHistory.
func (s *Store) CheckHistory(ctx context.Context) error {
	if !s.link.inUse(ctx) {
		return nil
	}
	if err := s.db.Ping(ctx); err != nil || s.link.redis.last().attached() {
		return err
	}
	return s.link.sync(ctx) // only then does a Redis that was emptied list the database's logs
}

// HistoryLost implements store.WithHistory.
func (s *Store) HistoryLost() time.Time { return s.link.redis.last().Lost }

// AcceptHistoryLoss implements store.WithHistory.
func (s *Store) AcceptHistoryLoss(ctx context.Context) (bool, error) { return s.link.accept(ctx) }

// DetachHistory implements store.WithHistory.
func (s *Store) DetachHistory(ctx context.Context) (bool, error) { return s.link.detach(ctx) }
