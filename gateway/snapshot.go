package gateway

import (
	"net/http"
	"slices"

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
}

func (g *Gateway) newSnapshot(cfg *config.Config) *snapshot {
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
	s.Authenticator = authz.NewAuthenticator(cfg.Auth, g.keys, g.log)
	s.Redactor = redact.New(redact.Options{Secrets: known, Emails: cfg.Audit.MaskEmails, Phones: cfg.Audit.MaskPhones})
	s.Endpoints = upstream.NewEndpoints(cfg, g.processes, s.Redactor)
	s.DecisionPoint = authz.NewDecisionPoint(cfg.Auth.AuthZEN, s.Redactor)
	server := admin.Server{Pipeline: &s.Pipeline, Store: g.store, Keys: g.keys, Operators: operators, Draining: g.draining.Load}
	s.admin = server.Handler()
	return s
}

func (s *snapshot) close() {
	s.Authenticator.Close()
	s.DecisionPoint.Close()
	s.Endpoints.Close()
}
