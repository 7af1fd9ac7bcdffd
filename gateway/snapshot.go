package gateway

import (
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/ops/console"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/upstream"
)

// snapshot is everything that is built from one config. A call uses one snapshot
// from start to end.
type snapshot struct {
	pipeline.Pipeline
	runs  *recovery.Runs
	admin http.Handler
	// inUse is read-locked by whoever uses it, so that it is closed only after them.
	inUse sync.RWMutex
}

// acquire returns the current snapshot, which must be released.
func (g *Gateway) acquire() *snapshot {
	for {
		if s := g.current.Load(); s.inUse.TryRLock() { // fails only once it has been replaced
			return s
		}
	}
}

func (s *snapshot) release() { s.inUse.RUnlock() }

// newSnapshot takes over from old, which may be nil.
func (g *Gateway) newSnapshot(cfg *config.Config, old *snapshot) *snapshot {
	operators := cfg.Admin.Operators
	if len(operators) == 0 {
		for _, s := range g.secrets {
			operators = append(operators, config.Operator{
				Name: "operator", Token: keyring.OperatorToken(s), Can: []config.Permission{config.View, config.Approve, config.Operate},
			})
		}
	}
	var known []string
	for _, s := range slices.Concat(cfg.Known, g.firstKnown, g.secrets) {
		known = append(known, s.Reveal())
	}

	s := &snapshot{Pipeline: g.shared}
	s.Config = cfg
	s.Notifier.SetHooks(cfg.Hooks)
	if old != nil && sameIssuers(old.Config.Auth, cfg.Auth) {
		s.Authenticator = old.Authenticator // with the keys that it has fetched
	} else {
		s.Authenticator = authz.NewAuthenticator(cfg.Auth, g.keys, g.log)
	}
	s.Redactor = redact.New(redact.Options{Secrets: known, Emails: cfg.Audit.MaskEmails, Phones: cfg.Audit.MaskPhones})
	s.Endpoints = upstream.NewEndpoints(cfg, g.processes, g.options.Handler, s.Redactor, g.log)
	s.DecisionPoint = authz.NewDecisionPoint(cfg.Auth.AuthZEN, s.Redactor)
	s.runs = &recovery.Runs{
		Config: cfg, Redactor: s.Redactor, Audit: s.Audit, Journal: s.Journal, Actions: s.Actions, Revocations: s.Revocations, SendUndo: s.SendUndo,
	}
	server := admin.Server{Pipeline: &s.Pipeline, Runs: s.runs, Store: g.store, Keys: g.keys, Operators: operators, Draining: g.draining.Load}
	s.admin = console.Handler(&server)
	return s
}

// sameIssuers reports whether one authenticator can serve both configs. A reload
// empties the cache of introspection, and TLS settings that are in use cannot be compared.
func sameIssuers(a, b config.Auth) bool {
	a.AuthZEN, b.AuthZEN = nil, nil
	hasTLS := func(issuer config.Issuer) bool { return issuer.TLS != nil }
	return a.Introspection == nil && !slices.ContainsFunc(a.Issuers, hasTLS) && reflect.DeepEqual(a, b)
}

// putInForce gives a snapshot all calls from now on. The one before is closed when its
// last call has ended.
func (g *Gateway) putInForce(next *snapshot) {
	retireServers := g.mcp.Expect(next.Config)
	old := g.current.Swap(next)
	retireServers()
	if old != nil {
		successor := next.Authenticator // not next, which a long stream would then keep in memory
		g.workers.Go(func() {
			old.inUse.Lock() // for good
			old.close(successor)
		})
	}
}

// close spares an authenticator that the next snapshot has taken over.
func (s *snapshot) close(successor *authz.Authenticator) {
	if s.Authenticator != successor {
		s.Authenticator.Close()
	}
	s.DecisionPoint.Close()
	s.Endpoints.Close()
}
