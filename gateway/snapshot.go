package gateway

import (
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/admin"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/keyring"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/upstream"
)

// snapshot is everything that is built from one config. A call uses one snapshot
// from start to end.
type snapshot struct {
	pipeline.Pipeline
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
	for _, s := range slices.Concat(cfg.Known, g.secrets) {
		known = append(known, s.Reveal())
	}

	s := &snapshot{Pipeline: g.shared}
	s.Config = cfg
	s.Notifier.SetHooks(cfg.Hooks)
	if old != nil && reflect.DeepEqual(old.Config.Auth, cfg.Auth) {
		s.Authenticator = old.Authenticator // with the keys that it has fetched
	} else {
		s.Authenticator = authz.NewAuthenticator(cfg.Auth, g.keys, g.log)
	}
	s.Redactor = redact.New(redact.Options{Secrets: known, Emails: cfg.Audit.MaskEmails, Phones: cfg.Audit.MaskPhones})
	s.Endpoints = upstream.NewEndpoints(cfg, g.processes, &upstream.Local{Handler: g.options.Handler, Log: g.log}, s.Redactor)
	s.DecisionPoint = authz.NewDecisionPoint(cfg.Auth.AuthZEN, s.Redactor)
	server := admin.Server{Pipeline: &s.Pipeline, Store: g.store, Keys: g.keys, Operators: operators, Draining: g.draining.Load}
	s.admin = server.Handler()
	return s
}

// retire closes a snapshot that has been replaced, when its last call has ended.
func (s *snapshot) retire() {
	s.inUse.Lock() // for good
	s.close()
}

// close leaves the authenticator, which the next snapshot may share.
func (s *snapshot) close() {
	s.DecisionPoint.Close()
	s.Endpoints.Close()
}
