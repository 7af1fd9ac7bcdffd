package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/store/embedded"
)

// BackupRequest asks for a copy of the embedded store, as a tar.
type BackupRequest struct {
	Reason string `json:"reason,omitempty"`
}

// backup is audited first, so that a back-up holds its own record.
func (s *Server) backup(c echo.Context) error {
	request, err := decode[BackupRequest](c)
	if err != nil {
		return err
	}
	op := s.operation(c, "backup", "the store", request.Reason)
	local, ok := s.Store.(*embedded.Store)
	if !ok {
		return op.refuse(c, refusef(http.StatusConflict,
			"this gateway's store is Redis, and only the embedded store is backed up here; use Redis's own RDB or AOF files"))
	}
	return op.do(c, func(ctx context.Context) error {
		checkpoint, err := local.Checkpoint(ctx, s.Config.Store.Dir)
		if err != nil {
			return err
		}
		defer checkpoint.Close()
		c.Response().Header().Set(echo.HeaderContentType, "application/x-tar")
		c.Response().Header().Set("Cache-Control", "no-store")
		return checkpoint.WriteBackup(impatient{c.Response()})
	})
}

// impatient gives up on a client that stops reading, since a checkpoint keeps
// deleted files on the disk.
type impatient struct{ to *echo.Response }

func (w impatient) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.to.Writer).SetWriteDeadline(time.Now().Add(httpio.WriteTime)) // not every writer has deadlines
	return w.to.Write(p)
}
