package gateway

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
)

// backlog counts what waits for an operator, up to limit of each kind.
func (g *Gateway) backlog(ctx context.Context, limit int) (backlog telemetry.Backlog, _ error) {
	if !g.serving.TryRLock() {
		return backlog, errClosed
	}
	defer g.serving.RUnlock()
	if err := errors.Join(g.store.Ping(ctx), g.shared.Audit.Err()); err != nil {
		return backlog, err
	}
	for _, err := range g.shared.Actions.Open(ctx, call.Unknown, store.Cursor{}) {
		if err != nil {
			return backlog, err
		}
		if backlog.Unknown++; backlog.Unknown == limit {
			break
		}
	}
	pending, _, err := g.shared.Approvals.List(ctx, approval.Pending, store.Cursor{}, limit)
	backlog.Approvals = len(pending)
	return backlog, err
}
