package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/idempotency"
)

// GiveBackAsFirstCall does what the first call of an action does if its gateway wakes from a pause,
// and finds that it was never sent.
func (p *Pipeline) GiveBackAsFirstCall(ctx context.Context, action idempotency.Action) error {
	return p.settler().giveBack(ctx, receiptOf(action).Taken, action.ID, false)
}
