package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/store"
)

// healthHandler answers the probes of a load balancer. They need no token.
type healthHandler struct {
	store    store.Store
	audit    *audit.Log
	draining func() bool
}

func healthy(c echo.Context) error { return c.String(http.StatusOK, "ok\n") }

// ready checks the store but not the upstreams. If one failing tool made the gateway
// unready, agents would lose all the other tools too.
func (h healthHandler) ready(c echo.Context) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), 2*time.Second)
	defer cancel()
	if h.draining() {
		return c.String(http.StatusServiceUnavailable, "shutting down\n")
	}
	if errors.Join(h.store.Ping(ctx), h.audit.Err()) != nil {
		return c.String(http.StatusServiceUnavailable, "the store is not available\n")
	}
	return healthy(c)
}
