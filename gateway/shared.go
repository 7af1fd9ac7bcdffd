package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/forecast"
	"github.com/toolgw/toolgw/internal/store/jobs"
)

// newShared returns the parts of a pipeline that last across reloads. cfg is the first config.
// The settings that are read from it here can be changed only by a restart.
func (g *Gateway) newShared(cfg *config.Config, filling *forecast.Watcher) pipeline.Pipeline {
	s, keys := g.resources.store, g.resources.keys
	latest := func() *pipeline.Pipeline { return g.snapshots.current.Load().pipeline }
	breakers := breaker.NewSet(g.log, g.notifyBreakerOpened)
	actions := idempotency.New(idempotency.Options{
		Store: s, Keys: keys, Log: g.log, Lease: cfg.Store.Lease,
		Intent:   func(action idempotency.Action) idempotency.Commit { return latest().Intent(action) },
		GiveBack: func(ctx context.Context, action idempotency.Action) error { return latest().GiveBack(ctx, action) },
	})
	notifier := notify.New(s, keys, g.log)
	guard := g.newLossGuard(cfg.Store)
	return pipeline.Pipeline{
		Loss:          guard,
		Audit:         audit.New(s, keys, audit.Options{Retention: cfg.Audit.Retention, Copy: g.resources.auditFile, Index: g.resources.searchIndex(cfg), Log: g.log}),
		Revocations:   authz.NewRevocations(s, keys, g.log),
		Actions:       actions,
		Limits:        limit.New(s, keys),
		Queues:        &limit.Queues{},
		Capacity:      &limit.Capacity{Connections: g.connections.agents},
		Breakers:      breakers,
		Approvals:     approval.New(s, keys, cfg.Audit.Retention, actions.Keep, pipeline.AnnounceDecisions(notifier), pipeline.DeliverApproved(latest)),
		Locks:         lock.New(s, keys, cfg.Store.Lease),
		Journal:       journal.New(s, keys, cfg.Audit.Retention),
		Deliveries:    newDeliveries(g, cfg, latest),
		Launches:      resume.New(s, g.resources.answerArchive(), keys, g.log),
		Steps:         pipeline.NewSteps(s, keys, cfg.Audit.Retention, g.log, latest),
		Notifier:      notifier,
		Verifications: jobs.New[pipeline.Verification]("verify", cfg.Audit.Retention+24*time.Hour, s, keys, g.log),
		Latest:        latest,
		SideTarget:    g.sideTarget,
		Stale:         breaker.NewStale(s, keys),
		Advice:        &pipeline.Advice{},
		Metrics:       telemetry.NewMetrics(telemetry.Sources{Breakers: breakers.States, Backlog: g.backlog, Lost: guard.Lost, History: g.measureHistory, Forecast: filling.Latest, Skew: s.Skew, DroppedLines: g.logQueue.Dropped}),
		Traffic:       traffic.New(s, keys, breakers, g.log),
		Tracer:        g.resources.tracer,
		Log:           g.log,
	}
}

// sideTarget returns what sends a call that the gateway makes itself, such as a verify or an
// undo, in the protocol of its upstream.
func (g *Gateway) sideTarget(p *pipeline.Pipeline, c *call.Call, tool *config.Tool, owner string) pipeline.Sender {
	if tool.Upstream.MCP != nil {
		return g.mcp.Side(p, c, tool, owner)
	}
	return httptool.Side(p.Config, c, tool)
}

// verifyUnknown runs the jobs that ask a tool what became of an unknown action, until ctx ends.
// Each job uses the config that is in force when it runs.
func (g *Gateway) verifyUnknown(ctx context.Context) {
	g.shared.Verifications.Run(ctx, func(ctx context.Context, job pipeline.Verification, tries int) time.Duration {
		s := g.snapshots.acquire()
		defer s.release()
		return s.pipeline.Verify(ctx, job, tries)
	})
}

func (g *Gateway) deliverNotices(ctx context.Context) {
	g.shared.Notifier.Run(ctx, g.shared.Approvals.Stands)
}

func (g *Gateway) logSkew(ctx context.Context) { store.LogSkew(ctx, g.resources.store, g.log) }

// followTasks runs the jobs that ask MCP servers about their tasks, until ctx ends.
func (g *Gateway) followTasks(ctx context.Context) {
	g.mcp.FollowTasks(ctx, func() (*pipeline.Pipeline, func()) {
		s := g.snapshots.acquire()
		return s.pipeline, s.release
	})
}

func (g *Gateway) notifyBreakerOpened(name string) {
	notice := notify.Data{ID: name, Summary: "The breaker of " + name + " has opened, because its calls keep failing."}
	if err := g.shared.Notifier.Send(context.Background(), notify.BreakerOpened, call.NewID("open"), notice); err != nil {
		g.log.Warn("could not queue the notice of an opened breaker", "breaker", name, "error", err)
	}
}

// backlog counts the unknown actions and the pending approvals for the metrics, up to limit of each.
func (g *Gateway) backlog(ctx context.Context, limit int) (backlog telemetry.Backlog, _ error) {
	if !g.shutdown.enter() {
		return backlog, errClosed
	}
	defer g.shutdown.leave()
	if err := errors.Join(g.resources.store.Ping(ctx), g.resources.store.Room(), g.shared.Audit.Err()); err != nil {
		return backlog, err
	}
	for _, err := range g.shared.Actions.Open(ctx, call.Unknown, store.Cursor{}) {
		if err != nil {
			return backlog, err
		}
		backlog.Unknown++
		if backlog.Unknown == limit {
			break
		}
	}
	pending, _, err := g.shared.Approvals.List(ctx, approval.Pending, store.Cursor{}, limit)
	backlog.Approvals, backlog.Deliveries = len(pending), g.shared.Deliveries.Lengths(ctx)
	return backlog, err
}
