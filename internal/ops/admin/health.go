package admin

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/store/loss"
)

// The probes of a load balancer need no token.

func healthy(c echo.Context) error { return c.String(http.StatusOK, "ok\n") }

// ready answers 503 with the cause, for as long as unready gives one. It also tells of a loss
// that the config says to go on after.
func ready(unready func(context.Context) string, guard *loss.Guard) echo.HandlerFunc {
	return func(c echo.Context) error {
		if cause := unready(c.Request().Context()); cause != "" {
			return c.String(http.StatusServiceUnavailable, cause+"\n")
		}
		if guard.Lost() {
			return c.String(http.StatusOK, "ok, but the store has lost data\n")
		}
		return healthy(c)
	}
}
