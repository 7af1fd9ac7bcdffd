// Package gateway is toolgw as a Go library: a reverse proxy between AI agents
// and their tools that makes a retried action happen at most once, checks
// authorization on every call, contains failing tools and keeps a verifiable
// record.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool/forward/ca"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
	"github.com/toolgw/toolgw/internal/mcp/stdio"
	"github.com/toolgw/toolgw/internal/ops/logqueue"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// settleTime is how long Close waits for results to be stored that the store could not take
// when their calls ended.
const settleTime = 5 * time.Second

// Gateway is a running gateway. Its methods are safe for concurrent use.
type Gateway struct {
	log       *slog.Logger
	logQueue  *logqueue.Queue
	resources resources
	shutdown  shutdown
	// shared holds the parts of a pipeline that last across reloads. Each snapshot copies it
	// and adds the parts that depend on the config.
	shared    pipeline.Pipeline
	mcp       *proxy.Server
	processes *stdio.Pool
	snapshots *snapshots
	reloader  *reloader
	listeners *listeners
	// connections are requests.max_connections, as far as the limit on open files allows.
	connections connectionBounds

	stopWorkers context.CancelFunc
	workers     sync.WaitGroup
	closeOnce   func() error
}

// Open loads the config, opens the store and starts the gateway's background
// work. ctx bounds only the opening. The gateway listens nowhere until Listen.
func Open(ctx context.Context, o Options) (*Gateway, error) {
	loaded := o.load()
	if loaded.err != nil {
		return nil, loaded.err
	}
	queue := logqueue.For(cmp.Or(o.Log, slog.Default()))
	log := queue.Logger()
	for _, warning := range loaded.config.Warnings {
		log.Warn(warning)
	}
	resources, err := openResources(ctx, loaded.config, log)
	if err != nil {
		queue.Flush()
		return nil, err
	}
	return start(o, loaded.config, resources, log), nil
}

// start connects the parts of a gateway, puts its first config in force and starts its
// background work.
func start(o Options, cfg *config.Config, r resources, log *slog.Logger) *Gateway {
	g := &Gateway{log: log, logQueue: logqueue.For(log), resources: r, connections: connectionsFor(cfg, log)}
	pins := pin.New(r.store, r.keys)
	g.mcp = proxy.NewServer(r.store, r.keys, pins, log)
	g.mcp.Agents = g.Handler()
	g.processes = stdio.NewPool(log, r.store.Shared())
	g.snapshots = &snapshots{mcp: g.mcp}
	g.listeners = &listeners{config: g.snapshots.config, log: log}
	filling := g.newForecast(cfg)
	g.shared = g.newShared(cfg, filling)
	authority := ca.New(r.secrets)
	g.listeners.proxy = g.newProxy(cfg, authority)

	builder := &snapshotBuilder{
		shared: &g.shared, store: r.store, keys: r.keys, pins: pins, secrets: r.secrets, firstKnown: cfg.Known,
		processes: g.processes, handler: o.Handler, draining: g.shutdown.begun, ca: authority.PEM(), log: log,
		leases: authz.NewLeases(r.store), agentURL: g.listeners.agentURL,
	}
	policies := policyKeeper{store: r.store, keys: r.keys}
	g.reloader = &reloader{
		options: o, snapshots: g.snapshots, builder: builder, policies: policies, shutdown: &g.shutdown, log: log,
		tried: cfg.Sources,
	}
	removeAddressFile(cfg) // a gateway that was killed may have left one
	g.snapshots.putInForce(builder.build(cfg, nil))

	ctx, stop := context.WithCancel(context.Background())
	g.stopWorkers = stop
	for _, work := range []func(context.Context){
		g.shared.Audit.Run, g.shared.Revocations.Run, g.shared.Actions.Run, g.deliverNotices, g.shared.Traffic.Run,
		g.shared.Loss.Run, g.shared.Deliveries.Run, g.shared.Steps.Run, g.mcp.Run, g.followTasks, g.verifyUnknown, g.expireRuns, g.logSkew, g.reloader.watch,
		g.moveHistory, filling.Run,
		func(ctx context.Context) { policies.renew(ctx, g.snapshots.config, log) },
	} {
		g.workers.Go(func() { work(ctx) })
	}
	g.closeOnce = sync.OnceValue(g.close)
	return g
}

// Close waits for the calls in flight, stores what is left to store, and releases
// the store. Later calls get 503. If you serve Handler from a server of your own, stop
// that server first, because Close counts an open stream as a call in flight.
func (g *Gateway) Close() error { return g.closeOnce() }

func (g *Gateway) close() error {
	defer g.logQueue.Flush()
	g.shutdown.begin()
	g.listeners.close()
	g.shutdown.wait()

	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	if g.shared.Actions.Drain(ctx) != nil {
		g.log.Warn("some results could not be stored; their actions will be listed as unknown")
	}
	g.stopWorkers()
	g.workers.Wait()
	g.snapshots.close()
	g.processes.Close()
	return g.resources.close()
}
