package gateway

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

// openHistory returns nil if the config has no history. It does not wait for PostgreSQL.
func openHistory(live store.Store, cfg *config.Config, log *slog.Logger) (*history.Store, error) {
	if cfg.History.Postgres.IsZero() {
		return nil, nil
	}
	db, err := postgres.Open(cfg.History.Postgres.Reveal(), cfg.Audit.Retention)
	if err != nil {
		return nil, fmt.Errorf("history.postgres: %w", err)
	}
	return history.New(live, db, history.Options{Logs: []string{audit.LogPrefix}, Retention: cfg.Audit.Retention, Log: log}), nil
}

// withRecords returns h with the journal and the audit log's pointers moving too.
func withRecords(h *history.Store, redis store.Source) *history.Records {
	return history.NewRecords(h, redis, journal.Movable(), audit.MovablePointers())
}

// moveHistory runs the movers until ctx ends.
func (g *Gateway) moveHistory(ctx context.Context) {
	h := g.resources.history
	if h == nil {
		return
	}
	h.Run(ctx, append(g.answerMovers(), g.resources.records.Move, g.resources.records.Sweep)...)
}
