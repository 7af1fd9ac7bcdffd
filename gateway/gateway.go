// Package gateway is toolgw as a Go library: a reverse proxy between AI agents
// and their tools that makes a retried action happen at most once, checks
// authorization on every call, contains failing tools and keeps a verifiable
// record.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
	"github.com/toolgw/toolgw/internal/mcp/stdio"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// settleTime is how long Close waits for the store to take results that it could
// not take when they came.
const settleTime = 5 * time.Second

var errClosed = errors.New("the gateway is closed")

// Gateway is a running gateway. Its methods are safe for concurrent use.
type Gateway struct {
	options Options
	log     *slog.Logger
	store   store.Store
	keys    *keyring.Keyring
	secrets []secret.Text
	// firstKnown are the first config's secrets, of which some stay in use until a restart.
	firstKnown []secret.Text
	tracer     *telemetry.Tracer
	auditFile  io.WriteCloser
	// shared holds the parts of a pipeline that outlive a config.
	shared    pipeline.Pipeline
	mcp       *proxy.Server
	current   atomic.Pointer[snapshot]
	reloads   reloads
	processes *stdio.Pool

	listeners []listener
	draining  atomic.Bool
	// serving is read-locked by each call, so that Close can wait for them all.
	serving sync.RWMutex

	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
}

// Open loads the config, opens the store and starts the gateway's background
// work. ctx bounds only the opening. The gateway listens nowhere until Listen.
func Open(ctx context.Context, o Options) (*Gateway, error) {
	loaded := o.load()
	cfg, err := loaded.config, loaded.err
	if err != nil {
		return nil, err
	}
	g := &Gateway{options: o, log: cmp.Or(o.Log, slog.Default())}
	for _, warning := range cfg.Warnings {
		g.log.Warn(warning)
	}
	if g.store, err = openStore(ctx, cfg.Store, g.log); err != nil {
		return nil, err
	}
	if g.keys, g.secrets, err = openKeyring(ctx, g.store, cfg); err == nil {
		err = g.keepPolicy(ctx, cfg)
	}
	if err == nil {
		g.tracer, err = telemetry.NewTracer(ctx, g.log)
	}
	if err == nil {
		g.auditFile, err = openAuditFile(cfg.Audit.File)
	}
	if err != nil {
		g.tracer.Close()
		return nil, errors.Join(err, g.store.Close())
	}
	g.start(cfg)
	return g, nil
}

func (g *Gateway) start(cfg *config.Config) {
	log := audit.New(g.store, g.keys, audit.Options{Retention: cfg.Audit.Retention, Copy: g.auditFile, Log: g.log})
	g.shared = pipeline.Pipeline{
		Audit:       log,
		Revocations: authz.NewRevocations(g.store, g.keys, g.log),
		Actions: idempotency.New(idempotency.Options{
			Store: g.store, Keys: g.keys, Log: g.log, Lease: cfg.Store.Lease,
			Intent: func(action idempotency.Action) idempotency.Commit { return g.current.Load().Intent(action) },
		}),
		Limits:        limit.New(g.store, g.keys),
		Queues:        &limit.Queues{},
		Capacity:      &limit.Capacity{},
		Pins:          pin.New(g.store, g.keys),
		Breakers:      breaker.NewSet(g.log, g.breakerOpened),
		Approvals:     approval.New(g.store, g.keys, cfg.Audit.Retention),
		Locks:         lock.New(g.store, g.keys, cfg.Store.Lease),
		Journal:       journal.New(g.store, g.keys, cfg.Audit.Retention),
		Notifier:      notify.New(g.store, g.keys, g.log),
		Verifications: jobs.New[pipeline.Verification]("verify", cfg.Audit.Retention+24*time.Hour, g.store, g.keys, g.log),
		Latest:        func() *pipeline.Pipeline { return &g.current.Load().Pipeline },
		SideTarget:    g.sideTarget,
		Stale:         breaker.NewStale(g.store, g.keys),
		Advice:        &pipeline.Advice{},
		Tracer:        g.tracer,
		Log:           g.log,
	}
	g.shared.Metrics = telemetry.NewMetrics(telemetry.Sources{Breakers: g.shared.Breakers.States, Backlog: g.backlog})
	g.shared.Traffic = traffic.New(g.store, g.keys, g.shared.Breakers.States, g.log)
	g.mcp = proxy.NewServer(g.store, g.keys, g.log)
	g.mcp.Agents = g.Handler()
	g.processes = stdio.NewPool(g.log, g.store.Shared())
	forgetAddress(cfg)
	g.firstKnown, g.reloads.tried = cfg.Known, cfg.Sources
	g.putInForce(g.newSnapshot(cfg, nil))

	var ctx context.Context
	ctx, g.stop = context.WithCancel(context.Background())
	for _, work := range []func(context.Context){
		log.Run, g.shared.Revocations.Run, g.shared.Actions.Run, g.shared.Notifier.Run, g.shared.Traffic.Run, g.mcp.Run, g.renewPolicy, g.verify, g.watchConfig,
	} {
		g.workers.Go(func() { work(ctx) })
	}
	g.close = sync.OnceValue(g.shutDown)
}

// Close waits for the calls in flight, stores what is left to store, and releases
// the store. Later calls get 503. Stop a server of your own first: an open stream is
// a call in flight.
func (g *Gateway) Close() error { return g.close() }

func (g *Gateway) shutDown() error {
	g.draining.Store(true)
	for _, l := range g.listeners {
		_ = l.Close() // Serve has closed it, if it ran
	}
	g.serving.Lock() // for good

	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	if g.shared.Actions.Drain(ctx) != nil {
		g.log.Warn("some results could not be stored; their actions will be listed as unknown")
	}
	g.stop()
	g.workers.Wait()
	g.current.Load().close(nil)
	g.processes.Close()

	err := g.store.Close()
	g.tracer.Close()
	if g.auditFile != nil {
		err = errors.Join(err, g.auditFile.Close())
	}
	return err
}
