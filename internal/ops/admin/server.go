// Package admin is the operators' API, and its client.
package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Server is the admin API of one gateway under one config.
type Server struct {
	*pipeline.Pipeline
	Runs      *recovery.Runs
	Store     store.Store
	Keys      *keyring.Keyring
	Operators []config.Operator
	// Draining reports whether the gateway is shutting down.
	Draining func() bool
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	e := echo.New()
	e.HTTPErrorHandler = s.writeError
	e.Match([]string{http.MethodGet, http.MethodHead}, "/healthz", healthy)
	e.Match([]string{http.MethodGet, http.MethodHead}, "/readyz", s.ready)
	e.GET("/metrics", echo.WrapHandler(s.Metrics))

	view, operate := s.require(config.View), s.require(config.Operate)
	e.GET("/v1/calls", s.listCalls, view)
	e.GET("/v1/calls/:id", s.showCall, view)
	e.POST("/v1/calls/:id/resolve", s.resolve, operate)
	e.GET("/v1/approvals", s.listApprovals, view)
	e.GET("/v1/approvals/:id", s.showApproval, view)
	e.POST("/v1/approvals/:id/approve", s.decide("approve", approval.Approved), s.require(config.Approve))
	e.POST("/v1/approvals/:id/deny", s.decide("deny", approval.Denied), s.require(config.Approve))
	e.GET("/v1/runs", s.listRuns, view)
	e.GET("/v1/journal", s.showRun, view)
	e.GET("/v1/journal/snapshot", s.snapshotRun, view)
	e.GET("/v1/report", s.reportRuns, view)
	e.POST("/v1/rollback", s.rollback, operate)
	e.GET("/v1/revocations", s.listRevocations, view)
	e.POST("/v1/revoke", s.revoke, operate)
	e.POST("/v1/restore", s.restore, operate)
	e.POST("/v1/tokens", s.mint, operate)
	e.GET("/v1/pins", s.listPins, view)
	e.GET("/v1/pins/show", s.showPin, view)
	e.POST("/v1/pins/accept", s.acceptPin, operate)
	e.GET("/v1/policies/:version", s.showPolicy, view)
	e.GET("/v1/observed", s.observed, view)
	e.GET("/v1/audit/export", s.export, view)
	e.GET("/v1/audit/verify", s.verify, view)
	e.GET("/v1/audit/keys", s.publicKeys, view)
	e.POST("/v1/backup", s.backup, operate)
	e.GET("/v1/openapi.json", describe, view)
	e.POST("/v1/console-links", s.makeLink, view)
	e.RouteNotFound("/*", func(echo.Context) error { return echo.ErrNotFound }, view)
	return e
}

func healthy(c echo.Context) error { return c.String(http.StatusOK, "ok\n") }

// ready depends on the store and not on upstreams: one failing tool must not take
// the gateway away from the others.
func (s *Server) ready(c echo.Context) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), 2*time.Second)
	defer cancel()
	if s.Draining() {
		return c.String(http.StatusServiceUnavailable, "shutting down\n")
	}
	if errors.Join(s.Store.Ping(ctx), s.Audit.Err()) != nil {
		return c.String(http.StatusServiceUnavailable, "the store is not available\n")
	}
	return healthy(c)
}
