package admin

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
)

// PublicKey verifies the audit log. Its ID is the key itself, as text.
type PublicKey struct {
	ID      string `json:"id"`
	Current bool   `json:"current"`
}

func (s *Server) export(c echo.Context) error {
	ctx := c.Request().Context()
	if err := s.Actions.AuditIntents(ctx); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentType, "application/x-ndjson")
	return s.Audit.Export(ctx, c.Response())
}

func (s *Server) verify(c echo.Context) error {
	report, err := s.Audit.Verify(c.Request().Context())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, report)
}

func (s *Server) publicKeys(c echo.Context) error {
	var page Page[PublicKey]
	for i, key := range s.Keys.PublicKeys() {
		page.Items = append(page.Items, PublicKey{ID: audit.FormatKey(key), Current: i == 0})
	}
	return reply(c, http.StatusOK, page)
}
