package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/store/redisstore"
)

// openHistory wraps a Redis store so that it reads what has moved to PostgreSQL. It does so even if the config
// names no database, because another gateway's may.
func (r *resources) openHistory(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	redis, ok := r.store.(*redisstore.Store)
	if !ok {
		return nil
	}
	var db *postgres.DB
	if !cfg.History.Postgres.IsZero() {
		var err error
		if db, err = postgres.Open(cfg.History.Postgres.Reveal(), cfg.Audit.Retention); err != nil {
			return fmt.Errorf("history.postgres: %w", err)
		}
	}
	wrapped := history.New(redis, db, history.Options{
		Logs: []string{audit.LogPrefix}, Retention: cfg.Audit.Retention, Secrets: cfg.Secrets, Log: log,
	})
	r.records = history.NewRecords(wrapped, redis, journal.Movable(), audit.MovablePointers())
	r.store = r.records
	if db != nil {
		r.history = wrapped
	}
	return wrapped.RestoreKeys(ctx)
}

// startHistory needs the keys.
func (r *resources) startHistory(ctx context.Context) error {
	if r.records == nil {
		return nil
	}
	return r.records.Start(ctx, r.chainLogs())
}

// searchIndex returns PostgreSQL's index, which also frees the one that Redis had before. Without PostgreSQL it
// returns nil, and the audit log keeps its index in the store.
func (r *resources) searchIndex(cfg *config.Config) index.Index {
	if r.history == nil {
		return nil
	}
	return index.New(r.history.Store, r.keys, cfg.Audit.Retention).ReplacedBy(r.history.DB().Index())
}

func (r *resources) chainLogs() audit.ChainLogs { return audit.NewChainLogs(r.store, r.keys) }

// moveHistory watches the database and runs the movers, until ctx ends.
func (g *Gateway) moveHistory(ctx context.Context) {
	r := &g.resources
	switch {
	case r.history != nil:
		logs := r.history.LogMover(r.chainLogs(), g.shared.Audit.OwnLog())
		r.history.Run(ctx, append(g.answerMovers(), logs, r.records.Move, r.records.Sweep)...)
	case r.records != nil:
		r.records.Run(ctx)
	}
}

func (g *Gateway) measureHistory(ctx context.Context) telemetry.History {
	r := &g.resources
	if r.records == nil || !g.shutdown.enter() {
		return telemetry.History{}
	}
	defer g.shutdown.leave()
	trouble := r.records.Trouble()
	if r.history == nil && trouble == nil {
		return telemetry.History{}
	}
	backlog, err := r.records.LogBacklog(ctx, r.chainLogs())
	return telemetry.History{
		InUse: true, Up: trouble == nil, Lost: errors.Is(trouble, postgres.ErrLost), Keys: r.records.Unmoved(),
		Counted: err == nil, Records: backlog.Records, Age: backlog.Age,
	}
}
