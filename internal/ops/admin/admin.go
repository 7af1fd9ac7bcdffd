// Package admin is the HTTP API that operators use to inspect and control a gateway, and
// the client of that API. The toolgw command and the console both work through it.
//
// Each resource (calls, approvals, runs and so on) has a small handler in a file of its own.
// Every route under /v1 needs an operator's token with the right permission. Every change
// that an operator makes, and every request that is turned away for its token, goes into
// the audit log.
package admin

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/loss"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Options are the parts of a gateway that the admin API works on.
type Options struct {
	Config *config.Config
	// Operators are those who have a fixed token. Provider knows the others, and is nil if there are none.
	Operators []config.Operator
	Provider  *authz.Provider

	Store       store.Store
	Keys        *keyring.Keyring
	Redactor    *redact.Redactor
	Audit       *audit.Log
	Actions     *idempotency.Actions
	Reviews     *pipeline.Reviews
	Revocations *authz.Revocations
	Leases      *authz.Leases
	Pins        *pin.Pins
	Endpoints   *upstream.Endpoints
	Journal     *journal.Journal
	Runs        *recovery.Runs
	Loss        *loss.Guard
	Metrics     http.Handler
	// CA has the forward proxy's root certificates, as PEM.
	CA string
	// AgentURL returns where the gateway listens for agents, or "".
	AgentURL func() string

	// Resolve is pipeline.Pipeline.Resolve.
	Resolve func(context.Context, idempotency.Action, pipeline.Resolution) error
	// BeginLaunch is what pipeline.BeginLaunch returns.
	BeginLaunch func(context.Context, call.Caller) error
	// Unready returns why the gateway can take no calls, or "" if it can. Anyone may read the cause.
	Unready func(context.Context) string
}

// New returns the admin API of one gateway under one config. It also returns the API's
// operators, so that the console can sign them in.
func New(o Options) (http.Handler, *Operators) {
	recorder := recorder{audit: o.Audit, redactor: o.Redactor}
	operators := &Operators{fixed: o.Operators, config: o.Config.Admin, provider: o.Provider, store: o.Store, keys: o.Keys, recorder: recorder}
	view, approve, operate := operators.require(config.View), operators.require(config.Approve), operators.require(config.Operate)

	e := echo.New()
	e.HTTPErrorHandler = errorHandler(o.Redactor)

	e.Match([]string{http.MethodGet, http.MethodHead}, "/healthz", healthy)
	e.Match([]string{http.MethodGet, http.MethodHead}, "/readyz", ready(o.Unready, o.Loss))
	e.GET("/metrics", echo.WrapHandler(o.Metrics))

	queue := deliveryList{deliveries: o.Runs.Deliveries, runs: o.Runs, store: o.Store}
	rows := callRows{runs: o.Runs, queue: queue}
	calls := callsHandler{
		audit: o.Audit, actions: o.Actions, approvals: o.Runs.Approvals, deliveries: o.Runs.Deliveries, queue: queue,
		rows: rows, resolveAction: o.Resolve, recorder: recorder,
	}
	e.GET("/v1/calls", callList{audit: o.Audit, actions: o.Actions, queue: queue, rows: rows}.list, view)
	e.GET("/v1/calls/:id", calls.show, view)
	e.POST("/v1/calls/:id/resolve", calls.resolve, operate)
	e.POST("/v1/calls/:id/cancel", calls.cancel, operate)
	e.GET("/v1/deliveries", queue.list, view)

	approvals := approvalsHandler{reviews: o.Reviews, store: o.Store, recorder: recorder}
	e.GET("/v1/approvals", approvals.list, view)
	e.GET("/v1/approvals/:id", approvals.show, view)
	e.POST("/v1/approvals/:id/approve", approvals.decide("approve", approval.Approval), approve)
	e.POST("/v1/approvals/:id/deny", approvals.decide("deny", approval.Denial), approve)

	policies := policyHandler{config: o.Config, store: o.Store, keys: o.Keys, audit: o.Audit}
	e.GET("/v1/policies/:version", policies.show, view)
	e.GET("/v1/observed", policies.observed, view)

	runs := runsHandler{runs: o.Runs, journal: o.Journal, keys: o.Keys, recorder: recorder, findPolicy: policies.text}
	e.GET("/v1/runs", runs.list, view)
	e.GET("/v1/journal", runs.show, view)
	e.GET("/v1/journal/snapshot", runs.snapshot, view)
	e.GET("/v1/report", runs.report, view)
	e.POST("/v1/rollback", runs.rollback, operate)

	access := accessHandler{revocations: o.Revocations, journal: o.Journal, config: o.Config, recorder: recorder, searches: newSearches()}
	e.GET("/v1/revocations", access.listRevocations, view)
	e.POST("/v1/revoke", access.revoke, operate)
	e.POST("/v1/restore", access.restore, operate)
	e.POST("/v1/tokens", tokensHandler{keys: o.Keys, recorder: recorder}.mint, operators.require(config.Mint))
	routeLaunches(e, o, operators)

	pins := pinsHandler{pins: o.Pins, upstreams: o.Config.Upstreams, recorder: recorder}
	e.GET("/v1/pins", pins.list, view)
	e.GET("/v1/pins/show", pins.show, view)
	e.POST("/v1/pins/accept", pins.accept, operate)

	logins := loginsHandler{config: o.Config, endpoints: o.Endpoints, recorder: recorder}
	e.GET("/v1/logins", logins.list, view)
	e.POST("/v1/logins/:id/begin", logins.begin, operate)
	e.POST("/v1/logins/:id/finish", logins.finish, operate)
	e.POST("/v1/logins/:id/logout", logins.logout, operate)

	log := auditHandler{audit: o.Audit, actions: o.Actions, keys: o.Keys}
	e.GET("/v1/audit/export", log.export, view)
	e.GET("/v1/audit/verify", log.verify, view)
	e.GET("/v1/audit/keys", log.publicKeys, view)

	backups := backupHandler{store: o.Store, dir: o.Config.Store.Dir, recorder: recorder}
	e.POST("/v1/backup", backups.backup, operate)
	stores := storeHandler{guard: o.Loss, journal: o.Journal, recorder: recorder}
	e.GET("/v1/store", stores.show, view)
	e.POST("/v1/store/accept", stores.accept, operate)
	e.POST("/v1/store/detach", stores.detach, operate)

	e.GET("/v1/ca", showCA(o.CA), operators.require(config.AnyPermission))
	e.GET("/v1/openapi.json", serveOpenAPI, view)
	e.POST("/v1/console-links", operators.makeLink, view)
	e.RouteNotFound("/*", func(echo.Context) error { return echo.ErrNotFound }, view)
	return e, operators
}
