package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store/loss"
)

// refuseAfterLoss stops a write if the store has lost data, because its claim then does not show
// that the action is new. Observe mode sends duplicates anyway, so it has nothing to protect.
func refuseAfterLoss(ctx context.Context, guard *loss.Guard, access *access) *call.Problem {
	if access.call.Effect == call.Read || access.observer.on {
		return nil
	}
	return guard.Check(ctx)
}
