package admin

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"
)

// The probes of a load balancer need no token.

func healthy(c echo.Context) error { return c.String(http.StatusOK, "ok\n") }

// ready answers 503 with the cause, for as long as unready gives one.
func ready(unready func(context.Context) string) echo.HandlerFunc {
	return func(c echo.Context) error {
		if cause := unready(c.Request().Context()); cause != "" {
			return c.String(http.StatusServiceUnavailable, cause+"\n")
		}
		return healthy(c)
	}
}
