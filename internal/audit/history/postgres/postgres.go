// Package postgres keeps history in PostgreSQL. Like the store's back ends it only moves bytes: every value
// reaches it sealed, and every name as an id or a keyed digest.
//
// It leaves no setting or lock on a session, so a pooler may give each transaction another connection.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// timeout bounds one read or one transaction.
	timeout = 10 * time.Second
	// A pool has at least minPoolSize places, because a gateway's movers alone can fill pgx's default of 4.
	minPoolSize = 8
	maxIdleTime = time.Minute
	// closeTime is how long Close waits. pgx would wait 15 seconds for a server that hangs.
	closeTime = time.Second
)

// begin starts every transaction. What it commits is about to be removed from Redis, so the commit must be
// durable whatever the server's default. The time limit frees the locks of a gateway that is paused.
var begin = pgx.TxOptions{BeginQuery: `begin isolation level read committed;
	set local idle_in_transaction_session_timeout = '5s';
	select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') <> 'remote_apply'`}

// DB is a database that holds history. It is safe for concurrent use.
type DB struct {
	// pool lends a connection only after checking that it leads to the expected database.
	pool *pgxpool.Pool
	// control is for probes, migrations and the identity, which must work when pool is busy or refuses.
	control    *pgxpool.Pool
	partitions *partitions
	health     *health
	expected   atomic.Pointer[Identity]
}

// Open returns the database at a URL without connecting to it. retention is audit.retention, which sets how
// long a time each new partition covers.
func Open(url string, retention time.Duration) (*DB, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil { // pgx's error quotes the URL
		return nil, errors.New("the URL has a setting that PostgreSQL's clients do not accept, or names a file that cannot be read")
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = probeTime
	}
	if _, named := cfg.ConnConfig.RuntimeParams["application_name"]; !named {
		cfg.ConnConfig.RuntimeParams["application_name"] = "toolgw"
	}
	cfg.MaxConns, cfg.MaxConnIdleTime = max(cfg.MaxConns, minPoolSize), min(cfg.MaxConnIdleTime, maxIdleTime)

	db := &DB{partitions: newPartitions(retention)}
	db.health = newHealth(db.probe)
	control := cfg.Copy()
	control.MinConns, control.MinIdleConns = 0, 0
	control.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	cfg.ShouldPing, cfg.PrepareConn = func(context.Context, pgxpool.ShouldPingParams) bool { return false }, db.prepare
	if db.control, err = pgxpool.NewWithConfig(context.Background(), control); err != nil {
		return nil, err
	}
	if db.pool, err = pgxpool.NewWithConfig(context.Background(), cfg); err != nil {
		db.control.Close()
		return nil, err
	}
	return db, nil
}

// Unreachable returns a database that has no address. Every use of it fails for the given reason.
func Unreachable(reason error) *DB {
	db := &DB{partitions: newPartitions(0), health: newHealth(nil)}
	db.Refuse(reason)
	return db
}

// Servers returns the HOST:PORT of each server that the URL names, except those at a Unix socket.
func (db *DB) Servers() (servers []string) {
	if db.pool == nil {
		return nil
	}
	cfg := db.pool.Config().ConnConfig
	for _, server := range append(cfg.Fallbacks, &pgconn.FallbackConfig{Host: cfg.Host, Port: cfg.Port}) {
		if network, address := pgconn.NetworkAddress(server.Host, server.Port); network == "tcp" && !slices.Contains(servers, address) {
			servers = append(servers, address)
		}
	}
	return servers
}

// Close ends the work in progress and closes the connections.
func (db *DB) Close() {
	db.Refuse(errors.New("it is closed"))
	if db.pool == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		db.pool.Close()
		db.control.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTime):
	}
}

// use runs work within the time limit, and ends it early if the database is found to be away. Every error that
// it returns is store.ErrHistoryAway, besides what it was.
func (db *DB) use(ctx context.Context, work func(context.Context, *pgxpool.Pool) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	up, err := db.health.await(ctx)
	if err != nil {
		return away(cmp.Or(ctx.Err(), err))
	}
	defer context.AfterFunc(up, cancel)()
	if err = work(ctx, db.pool); err != nil && up.Err() != nil {
		err = context.Cause(up)
	}
	return away(err)
}

// transact is use for work that takes effect whole or not at all.
func (db *DB) transact(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	return db.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		return pgx.BeginTxFunc(ctx, pool, begin, func(tx pgx.Tx) error { return work(ctx, tx) })
	})
}

func away(err error) error {
	if err == nil || errors.Is(err, store.ErrHistoryAway) {
		return err
	}
	return fmt.Errorf("%w: %w", store.ErrHistoryAway, err)
}

// PostgreSQL's codes for the errors that this package tells apart.
const (
	badAuthorization = "28000"
	badPassword      = "28P01"
	noDatabase       = "3D000"
	noSchema         = "3F000"
	noPrivilege      = "42501"
	noTable          = "42P01"
	lockNotAvailable = "55P03"
)

// codeOf returns the SQLSTATE of an error, or "".
func codeOf(err error) string {
	if fromServer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fromServer.Code
	}
	return ""
}

// Advice says what an operator must change to end an error. It is empty for one that may pass by itself.
func Advice(err error) string {
	switch codeOf(err) {
	case badAuthorization, badPassword:
		return "check the user and the password in history.postgres, and the server's pg_hba.conf"
	case noDatabase:
		return "create the database that history.postgres names"
	case noSchema, noPrivilege:
		return "the user of history.postgres must own the database, or the schema that its search_path names, and the tables there"
	}
	if errors.Is(err, ErrNewerSchema) {
		return "upgrade this gateway"
	}
	return ""
}
