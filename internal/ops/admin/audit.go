package admin

import (
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// PublicKey is a key that verifies the audit log's signatures. Its ID is the key itself, as text.
type PublicKey struct {
	ID      string `json:"id"`
	Current bool   `json:"current"`
}

// auditHandler exports and verifies the audit log.
type auditHandler struct {
	audit   *audit.Log
	actions *idempotency.Actions
	keys    *keyring.Keyring
}

func (h auditHandler) export(c echo.Context) error {
	ctx := c.Request().Context()
	period, err := parsePeriod(c.QueryParams(), time.Now())
	if err != nil {
		return err
	}
	if err := h.actions.AuditIntents(ctx); err != nil {
		return err
	}
	h.audit.StoreCounts(ctx)
	c.Response().Header().Set(echo.HeaderContentType, "application/x-ndjson")
	return h.audit.Export(ctx, c.Response(), period)
}

func (h auditHandler) verify(c echo.Context) error {
	h.audit.StoreCounts(c.Request().Context())
	report, err := h.audit.Verify(c.Request().Context())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, report)
}

func (h auditHandler) publicKeys(c echo.Context) error {
	var page Page[PublicKey]
	for i, key := range h.keys.PublicKeys() {
		page.Items = append(page.Items, PublicKey{ID: audit.FormatKey(key), Current: i == 0})
	}
	return reply(c, http.StatusOK, page)
}
