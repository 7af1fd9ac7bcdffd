package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// cancelsAtOnce is how many deliveries are cancelled together, so that they share the store's batches.
	cancelsAtOnce = 32
	// firstLookTime bounds the reading of deliveries that comes before a rollback's revocation.
	firstLookTime = time.Second
)

// canceller cancels the deliveries of a rollback's scope.
type canceller struct {
	deliveries *delivery.Deliveries
	rollback   Rollback
	// open has the deliveries that have been found and have not ended, oldest first.
	open []*delivery.Delivery
	// lines has a line of the report for each delivery that has ended unsent, or would in a dry run.
	lines []Progress
}

// find adds the scope's open deliveries to those that are known.
func (c *canceller) find(ctx context.Context) error {
	known := make(map[string]bool, len(c.open))
	for _, d := range c.open {
		known[d.ID] = true
	}
	r := c.rollback
	since := c.deliveries.Now().Add(-time.Since(r.Since))
	for d, err := range c.deliveries.List(ctx, c.deliveries.ScopeOf(r.Run, r.Agent, ""), store.Cursor{}) {
		if err != nil {
			return err
		}
		if !known[d.ID] && (r.Since.IsZero() || !d.Queued.Before(since)) {
			c.open = append(c.open, d)
		}
	}
	return nil
}

// lookFirst finds deliveries before the scope is revoked. From then on the gateway refuses each one that
// comes due, and the report would lack it. An error is ignored, because the revocation must not wait for long.
func (c *canceller) lookFirst(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstLookTime)
	defer cancel()
	_ = c.find(ctx)
}

// preview reports what a rollback would cancel.
func (c *canceller) preview(ctx context.Context) error {
	err := c.find(ctx)
	for _, d := range slices.Backward(c.open) {
		if d.State != delivery.Unknown { // it is among the steps
			c.lines = append(c.lines, deliveryLine(d, WouldCancel, "it is "+string(d.State)))
		}
	}
	return err
}

// cancel cancels every open delivery but those that are being sent, which stay in open. It goes newest first,
// because the end of a delivery lets the next one of its run go.
func (c *canceller) cancel(ctx context.Context) error {
	if err := c.find(ctx); err != nil {
		return err
	}
	open := c.open
	slices.Reverse(open)
	c.open = nil
	for some := range slices.Chunk(open, cancelsAtOnce) {
		errs := make([]error, len(some))
		var cancels sync.WaitGroup
		for i, d := range some {
			cancels.Go(func() {
				some[i], errs[i] = c.deliveries.Cancel(ctx, d.ID, c.rollback.Operator, "rolled back. "+c.rollback.Reason)
			})
		}
		cancels.Wait()
		var failure error
		for i, d := range some {
			failure = cmp.Or(failure, c.note(d, errs[i]))
		}
		if failure != nil {
			return failure
		}
	}
	slices.Reverse(c.open)
	return nil
}

// note takes what Cancel has returned. A delivery that has run, or may have, gets no line, because it is among the steps.
func (c *canceller) note(d *delivery.Delivery, err error) error {
	switch {
	case errors.Is(err, delivery.ErrSending):
		c.open = append(c.open, d)
	case errors.Is(err, delivery.ErrNotFound):
	case err != nil && !errors.Is(err, delivery.ErrEnded):
		return err
	case d.Outcome != call.NotRun:
	case d.State != delivery.Dropped:
		c.lines = append(c.lines, deliveryLine(d, Cancelled, "it was queued, and has not run"))
	}
	return nil
}

func deliveryLine(d *delivery.Delivery, state UndoState, detail string) Progress {
	return Progress{ID: d.ID, State: state, Upstream: d.Upstream, Tool: d.Tool, Method: d.Method, Path: d.Path, Summary: d.Summary, Detail: detail}
}
