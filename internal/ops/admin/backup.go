package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

// BackupRequest asks for a copy of the embedded store, as a tar.
type BackupRequest struct {
	Reason string `json:"reason,omitempty"`
}

// backupHandler copies the embedded store, which lives in dir.
type backupHandler struct {
	store    store.Store
	dir      string
	recorder recorder
}

// backup records the operation before it takes the copy, so the copy includes that record.
func (h backupHandler) backup(c echo.Context) error {
	request, err := decode[BackupRequest](c)
	if err != nil {
		return err
	}
	op := h.recorder.operation(c, "backup", "the store", request.Reason)
	local, ok := h.store.(*embedded.Store)
	if !ok {
		return op.refuse(c.Request().Context(), refusef(http.StatusConflict,
			"this gateway's store is Redis, and only the embedded store is backed up here; use Redis's own RDB or AOF files, and PostgreSQL's own tools for a history that is there"))
	}
	return op.do(c.Request().Context(), func(ctx context.Context) error {
		checkpoint, err := local.Checkpoint(ctx, h.dir)
		if err != nil {
			return err
		}
		defer checkpoint.Close()
		c.Response().Header().Set(echo.HeaderContentType, "application/x-tar")
		c.Response().Header().Set("Cache-Control", "no-store")
		return checkpoint.WriteBackup(deadlineWriter{c.Response()})
	})
}

// deadlineWriter fails a write if the client stops reading. Until the copy ends, its checkpoint
// keeps files on the disk that the store has deleted, so it must not wait for ever.
type deadlineWriter struct{ to *echo.Response }

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.to.Writer).SetWriteDeadline(time.Now().Add(httpio.WriteTime)) // not every writer has deadlines
	return w.to.Write(p)
}
