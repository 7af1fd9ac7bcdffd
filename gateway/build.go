package gateway

import (
	"log/slog"
	"net/http"
	"reflect"
	"slices"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/stdio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/ops/console"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/upstream"
)

// snapshotBuilder builds the snapshot for each config that a gateway loads.
type snapshotBuilder struct {
	// shared holds the parts of a pipeline that last across reloads.
	shared  *pipeline.Pipeline
	store   store.Store
	keys    *keyring.Keyring
	secrets []secret.Text
	// firstKnown are the secrets in the first config. Some, such as the Redis password, stay in
	// use until a restart, so they are masked even if a later config no longer has them.
	firstKnown []secret.Text
	pins       *pin.Pins
	processes  *stdio.Pool
	leases     *authz.Leases
	agentURL   func() string
	// handler is Options.Handler.
	handler  http.Handler
	draining func() bool
	// ca has the forward proxy's root certificates, as PEM.
	ca  string
	log *slog.Logger
}

// build returns the snapshot of cfg. old is the snapshot that it will replace, or nil.
func (b *snapshotBuilder) build(cfg *config.Config, old *snapshot) *snapshot {
	p := new(*b.shared)
	p.Config = cfg
	p.Notifier.SetHooks(cfg.Hooks)
	p.Journal.SetKeepsSteps(len(cfg.Steps) > 0)
	if old != nil && sameIssuers(old.pipeline.Config.Auth, cfg.Auth) {
		p.Authenticator = old.pipeline.Authenticator // it already has the issuers' keys
	} else {
		p.Authenticator = authz.NewAuthenticator(cfg.Auth, b.keys, b.log)
		p.Authenticator.AcceptLeased(b.leases)
	}
	p.Redactor = b.newRedactor(cfg)
	p.Endpoints = upstream.NewEndpoints(cfg, b.processes, b.handler, upstream.Sealer{Keys: b.keys, Caller: p.Actions.CallerWithoutCookies}, p.Redactor, b.log)
	if cfg.GuardsOthers() {
		p.Endpoints.AddOthers(newDialer(cfg, b.store), p.Redactor, b.log)
	}
	p.Endpoints.UseLogins(cfg, b.store, b.keys, newDialer(cfg, b.store), b.log)
	p.DecisionPoint = authz.NewDecisionPoint(cfg.Auth.AuthZEN, p.Redactor)

	runs := recovery.New(p)
	var previous *authz.Provider
	if old != nil {
		previous = old.provider
	}
	provider := authz.NewProvider(cfg.Admin.OIDC, previous, b.log)
	return &snapshot{pipeline: p, runs: runs, provider: provider, admin: b.newAdminHandler(p, runs, provider)}
}

func (b *snapshotBuilder) newRedactor(cfg *config.Config) *redact.Redactor {
	var known []string
	for _, s := range slices.Concat(cfg.Known, b.firstKnown, b.secrets) {
		known = append(known, s.Reveal())
	}
	return redact.New(redact.Options{Secrets: known, Emails: cfg.Audit.MaskEmails, Phones: cfg.Audit.MaskPhones, Patterns: cfg.Audit.MaskPatterns})
}

// newAdminHandler returns the admin API and the console.
func (b *snapshotBuilder) newAdminHandler(p *pipeline.Pipeline, runs *recovery.Runs, provider *authz.Provider) http.Handler {
	api, operators := admin.New(admin.Options{
		Config: p.Config, Operators: p.Config.Admin.WithLocal(b.operators(p.Config)), Provider: provider, Store: b.store, Keys: b.keys, Redactor: p.Redactor, Audit: p.Audit,
		Actions: p.Actions, Reviews: p.Reviews(), Revocations: p.Revocations, Pins: b.pins, Journal: p.Journal, Runs: runs,
		Endpoints: p.Endpoints, Loss: p.Loss, Metrics: p.Metrics, CA: b.ca, Resolve: p.Resolve, Unready: readiness{b.draining, b.store, p}.unready,
		Leases: b.leases, AgentURL: b.agentURL, BeginLaunch: pipeline.BeginLaunch(p),
	})
	return console.Handler(console.Options{
		API: api, Operators: operators, Keys: b.keys, Store: b.store, Redactor: p.Redactor,
		Traffic: p.Traffic, Upstreams: p.Config.Upstreams, Log: b.log,
	})
}

// operators returns the config's operators. If it names none, whoever has one of the gateway's
// secrets can derive a token from it that has every permission.
func (b *snapshotBuilder) operators(cfg *config.Config) []config.Operator {
	if len(cfg.Admin.Operators) > 0 {
		return cfg.Admin.Operators
	}
	var operators []config.Operator
	for _, s := range b.secrets {
		operators = append(operators, config.Operator{
			Name: "operator", Token: keyring.OperatorToken(s), Can: []config.Permission{config.View, config.Approve, config.Operate},
		})
	}
	return operators
}

// sameIssuers reports whether the authenticator of one config can serve the other too. It cannot
// if introspection is used, because a reload must empty that cache. Nor can it if an issuer has
// TLS settings, because those cannot be compared while they are in use.
func sameIssuers(a, b config.Auth) bool {
	a.AuthZEN, b.AuthZEN = nil, nil
	hasTLS := func(issuer config.Issuer) bool { return issuer.TLS != nil }
	return a.Introspection == nil && !slices.ContainsFunc(a.Issuers, hasTLS) && reflect.DeepEqual(a, b)
}
