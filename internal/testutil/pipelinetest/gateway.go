// Package pipelinetest runs the pipeline with no process, no network and no real clock: on a store
// in memory, in front of a fake tool, and inside a testing/synctest bubble. time.Sleep there
// returns as soon as all other work is waiting, so a test can let an hour pass.
//
// As in the end-to-end tests, verdicts come from the tool's ledger and from what the agent is told.
package pipelinetest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/pipeline/lock"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store/jobs"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/loss"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Config is a gateway's config, as YAML in flow style.
type Config struct {
	// Top has more top-level keys, and Upstream the keys of the upstream that calls go to, which is named api.
	Top, Upstream string
	// Others has more upstreams, for side calls. The same fake tool answers for them.
	Others string
	// Auth has the keys of auth. URL and Name replace the upstream's, if they are not empty.
	Auth, URL, Name string
}

// Gateway is a pipeline with all its background work.
type Gateway struct {
	Tool *Tool

	t       *testing.T
	store   *flakyStore
	keys    *keyring.Keyring
	current atomic.Pointer[pipeline.Pipeline]
	// running counts the background work and the calls from Begin, which the test waits for at its end.
	running sync.WaitGroup
}

// Run runs a subtest, in a bubble of its own, on a new gateway.
func Run(t *testing.T, name string, c Config, test func(*testing.T, *Gateway)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { test(t, start(t, c)) })
	})
}

func start(t *testing.T, c Config) *Gateway {
	s, log := &flakyStore{Store: memory.New()}, slog.New(slog.DiscardHandler)
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New("a-secret-for-the-tests-0123456789ab")})
	if err != nil {
		t.Fatal(err)
	}
	g := &Gateway{Tool: &Tool{t: t}, t: t, store: s, keys: keys}
	cfg, breakers := g.parse(c), breaker.NewSet(log, func(string) {})
	actions := idempotency.New(idempotency.Options{
		Store: s, Keys: keys, Log: log, Lease: cfg.Store.Lease,
		Intent:   func(action idempotency.Action) idempotency.Commit { return g.Pipeline().Intent(action) },
		GiveBack: func(ctx context.Context, action idempotency.Action) error { return g.Pipeline().GiveBack(ctx, action) },
	})
	// The index is written in the background, so it must not meet a fault, or add to a cost, that is meant for a call.
	searchIndex := index.New(s.Store, keys, cfg.Audit.Retention)
	notifier := notify.New(s, keys, log)
	p := &pipeline.Pipeline{
		Audit:       audit.New(s, keys, audit.Options{Retention: cfg.Audit.Retention, Index: searchIndex, Log: log}),
		Actions:     actions,
		Revocations: authz.NewRevocations(s, keys, log), Breakers: breakers, Stale: breaker.NewStale(s, keys),
		Limits: limit.New(s, keys), Queues: &limit.Queues{}, Capacity: &limit.Capacity{}, Locks: lock.New(s, keys, cfg.Store.Lease),
		Deliveries: newDeliveries(g, cfg, log),
		Approvals:  approval.New(s, keys, cfg.Audit.Retention, actions.Keep, pipeline.AnnounceDecisions(notifier), pipeline.DeliverApproved(g.Pipeline)),
		Journal:    journal.New(s, keys, cfg.Audit.Retention),
		Launches:   resume.New(s, nil, keys, log),
		Steps:      pipeline.NewSteps(s, keys, cfg.Audit.Retention, log, g.Pipeline),
		Notifier:   notifier, Verifications: jobs.New[pipeline.Verification]("verify", cfg.Audit.Retention, s, keys, log),
		Metrics: telemetry.NewMetrics(telemetry.Sources{Breakers: breakers.States}), Traffic: traffic.New(s, keys, breakers, log),
		Advice: &pipeline.Advice{}, Loss: loss.New(loss.Options{Store: s, Log: log}), Log: log, Latest: g.Pipeline,
		SideTarget: func(_ *pipeline.Pipeline, c *call.Call, _ *config.Tool, _ string) pipeline.Sender {
			return &target{gateway: g, call: c}
		},
	}
	g.putInForce(*p, cfg)

	verify := func(ctx context.Context) {
		p.Verifications.Run(ctx, func(ctx context.Context, job pipeline.Verification, tries int) time.Duration {
			return g.Pipeline().Verify(ctx, job, tries)
		})
	}
	// The notifier does not run, so its notices stay in the store, where Notices counts them.
	for _, work := range []func(context.Context){p.Audit.Run, p.Revocations.Run, p.Actions.Run, p.Deliveries.Run, p.Steps.Run, verify} {
		g.running.Go(func() { work(t.Context()) })
	}
	t.Cleanup(g.running.Wait)
	return g
}

func (g *Gateway) parse(c Config) *config.Config {
	g.t.Helper()
	text := fmt.Sprintf("auth: {%s}\nnotify: [{url: 'https://hook.example'}]\nupstreams: {%s: {url: %q, unlisted: allow, %s}, %s}\n%s",
		c.Auth, cmp.Or(c.Name, "api"), cmp.Or(c.URL, "https://tool.example"), strings.Join(strings.Fields(c.Upstream), " "), c.Others, c.Top)
	cfg, err := config.Parse([]byte(text), "toolgw.yaml", g.t.TempDir(), config.Overrides{})
	if err != nil {
		g.t.Fatal(err)
	}
	return cfg
}

func (g *Gateway) putInForce(p pipeline.Pipeline, cfg *config.Config) {
	p.Config, p.Redactor, p.Authenticator = cfg, redact.New(redact.Options{Patterns: cfg.Audit.MaskPatterns}), authz.NewAuthenticator(cfg.Auth, g.keys, p.Log)
	p.Endpoints = upstream.NewEndpoints(cfg, nil, nil, upstream.Sealer{Keys: g.keys, Caller: p.Actions.CallerWithoutCookies}, p.Redactor, p.Log)
	p.Notifier.SetHooks(cfg.Hooks)
	p.Journal.SetKeepsSteps(len(cfg.Steps) > 0)
	g.t.Cleanup(p.Authenticator.Close)
	g.t.Cleanup(p.Endpoints.Close)
	g.current.Store(&p)
}

// Pipeline returns the pipeline of the config that is in force.
func (g *Gateway) Pipeline() *pipeline.Pipeline { return g.current.Load() }

// Reload puts another config in force.
func (g *Gateway) Reload(c Config) { g.putInForce(*g.Pipeline(), g.parse(c)) }

// Memory returns the store without its faults, so that a test can have it lose its data.
func (g *Gateway) Memory() *memory.Store { return g.store.Store }

// Equal fails the test, and goes on, unless got is want.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
