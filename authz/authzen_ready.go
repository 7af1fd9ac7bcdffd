package authz

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// probeQuestion is what the decision point is asked to find out whether it answers again.
const probeQuestion = `{"subject":{"type":"gateway","id":"toolgw"},"action":{"name":"readyz"},"resource":{"type":"gateway","id":"toolgw"}}`

// errorMemory is how long after a call's failure an error status for the probe counts as an outage.
// It cannot count for longer, because a policy may fail on the probe alone.
const errorMemory = 10 * time.Second

// outage tracks whether the decision point's last answer was missing.
type outage struct {
	// failed is when a call's question last failed. It is nil once one has been answered since.
	failed atomic.Pointer[time.Time]
	probes singleflight.Group
}

func (o *outage) note(err error) {
	switch {
	case errors.Is(err, context.Canceled): // the agent has hung up
	case err != nil:
		o.failed.Store(new(time.Now()))
	case o.failed.Load() != nil:
		o.failed.Store(nil)
	}
}

// Ready returns an error while the decision point does not answer. It asks only after a call's
// question has failed. That one call proves nothing, since its own content may be to blame, and a
// gateway that is not ready gets no more calls that could show a recovery.
func (d *DecisionPoint) Ready(ctx context.Context) error {
	if d == nil || d.outage.failed.Load() == nil {
		return nil
	}
	select {
	case result := <-d.outage.probes.DoChan("", func() (any, error) { return nil, d.probe() }):
		return result.Err
	case <-ctx.Done(): // the probe goes on, because the decision point may have a longer time-out
		return ctx.Err()
	}
}

func (d *DecisionPoint) probe() error {
	failed := d.outage.failed.Load()
	_, err := d.remote.ask(context.Background(), []byte(probeQuestion))
	_, unreachable := errors.AsType[net.Error](err)
	if unreachable || err != nil && failed != nil && time.Since(*failed) < errorMemory {
		return err
	}
	d.outage.failed.CompareAndSwap(failed, nil)
	return nil
}
