package storm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
)

const (
	// patience is how long the storm waits for something that must happen.
	patience = 60 * time.Second
	pollTime = 20 * time.Millisecond
)

// size sets how big a storm is. actions and faults are minimums.
type size struct {
	actions, faults int
	// spread is the number of actions over which the faults become due.
	spread int
	// workers limits how many actions are in progress, and pace how many begin each second.
	workers int
	pace    rate.Limit
	// unknownBelow is the share of actions that ends unknown in a storm that fails.
	unknownBelow float64
}

// storm is one run on one topology.
type storm struct {
	size
	seed    uint64
	history *history
	tool    *tool
	redis   deployment
	// postgres is nil if the history stays in Redis. Only faults of postgresLane stop it.
	postgres  *pgtest.Server
	gateways  []*gateway
	transport *http.Transport
	probes    atomic.Int64

	mu      sync.Mutex
	actions []*action
	// doomed counts the actions for the unreachable upstream.
	doomed int
	// approvals has the action of each request that the operator was asked to approve, by its id.
	approvals map[string]string
	agents    [8]string // Only faults of operatorLane change these.
}

// newStorm starts the tool and the gateways, whose configs and logs go in dir.
func newStorm(t *testing.T, dir string, h *history, redis deployment, postgres *pgtest.Server, seed uint64, size size) *storm {
	s := &storm{size: size, seed: seed, history: h, tool: startTool(t, h), redis: redis, postgres: postgres, approvals: map[string]string{}}
	s.transport = &http.Transport{MaxIdleConnsPerHost: size.workers}
	for i := range s.agents {
		s.agents[i] = fmt.Sprintf("agent-%d", i)
	}
	for _, name := range gatewayNames {
		g := &gateway{name: name, proxy: newProxy(t, hasRunScript), postgresProxy: newProxy(t, isCommit), path: filepath.Join(dir, name)}
		store := fmt.Sprintf("redis: %q, lease: %v%s", g.proxy.redirect([]byte(redis.url)), lease, redis.settings)
		g.config, g.log = config{Store: store, Tool: s.tool.url, On: map[string]bool{}}, newProcessLog(t, g.path+".log")
		if postgres != nil {
			g.config.Postgres = string(g.postgresProxy.redirect([]byte(postgres.URL)))
		}
		t.Cleanup(func() {
			if err := g.stop(syscall.SIGKILL); err != nil {
				t.Error(err)
			}
		})
		if err := errors.Join(g.configure(), g.start(t.Context())); err != nil {
			t.Fatal(err)
		}
		s.gateways = append(s.gateways, g)
	}
	return s
}

// run keeps the agents busy until every fault is over and enough actions have begun. It must
// be called on the test's goroutine, because a Redis that fails to restart calls t.Fatal.
func (s *storm) run(ctx context.Context, faults []fault) error {
	ctx, fail := context.WithCancelCause(ctx)
	var agents, lanes sync.WaitGroup
	defer func() { fail(nil); lanes.Wait(); agents.Wait() }()
	try := func(err error) {
		if err != nil {
			fail(err)
		}
	}

	busy, stopAgents := context.WithCancel(ctx)
	defer stopAgents()
	pace := rate.NewLimiter(s.pace, s.workers)
	for range s.workers {
		agents.Go(func() {
			for pace.Wait(busy) == nil {
				try(s.perform(ctx, s.newAction("")))
			}
		})
	}
	for lane := range storeLane {
		lanes.Go(func() { try(s.injectLane(ctx, lane, faults)) })
	}
	try(s.injectLane(ctx, storeLane, faults))
	lanes.Wait()
	s.awaitActions(ctx, s.size.actions)
	stopAgents()
	agents.Wait()
	return context.Cause(ctx)
}

// injectLane injects the faults of one lane, each when it is due.
func (s *storm) injectLane(ctx context.Context, lane lane, faults []fault) error {
	for _, f := range faults {
		if f.lane != lane || !s.awaitActions(ctx, f.due) {
			continue
		}
		e := event{Type: faulted, Begin: s.history.now(), Fault: f.name, Gateway: gatewayNames[f.gateway]}
		if err := f.inject(s, ctx, f); err != nil {
			return fmt.Errorf("the fault %q at %d µs: %w", f.name, e.Begin, err)
		}
		s.history.add(e)
	}
	return nil
}

// awaitActions reports whether n actions that can be done had begun before ctx ended.
func (s *storm) awaitActions(ctx context.Context, n int) bool {
	for ; ctx.Err() == nil; time.Sleep(pollTime) {
		s.mu.Lock()
		begun := len(s.actions) - s.doomed
		s.mu.Unlock()
		if begun >= n {
			return true
		}
	}
	return false
}

// retry calls each of the actions again until it is settled.
func (s *storm) retry(ctx context.Context, actions []*action) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.workers)
	for _, a := range actions {
		group.Go(func() error { return s.callUntilSettled(ctx, a) })
	}
	return group.Wait()
}

// keepTrying calls try until it succeeds, and gives up after patience.
func keepTrying(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for pause := pollTime; ; pause = min(2*pause, 250*time.Millisecond) {
		if err := try(ctx); err == nil {
			return nil
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("gave up on %s: %w", what, last)
		}
	}
}
