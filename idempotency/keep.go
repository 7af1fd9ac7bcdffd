package idempotency

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

var errStillRunning = errors.New("the result of an action is not stored yet")

// Keep makes the record of a done action last as if the action had ended at until. It takes the
// key and id that Find does, and never shortens a record's life. Once the action's own window is
// over, it stops only the calls whose Beginning.StillNeeded asks for that.
func (a *Actions) Keep(ctx context.Context, key, id string, until time.Time) error {
	for {
		r, err := a.find(ctx, key, id)
		switch {
		case err != nil || r == nil:
			return err
		case r.State == call.Pending && !r.Accepted:
			return errStillRunning
		case r.State != call.Done || r.KeptUntil >= until.UnixMicro():
			return nil
		}
		next := *r
		next.Ended, next.KeptUntil = r.written.UnixMicro(), until.UnixMicro()
		if result, err := a.records.swap(ctx, a.records.put(r.key, r, next)); err != nil || result.Applied {
			return err
		}
	}
}

// lifetime returns how long from now the record of an action that is queued or has ended must last.
func (r *record) lifetime(now time.Time) time.Duration {
	usual := r.window() + max(time.UnixMicro(r.KeptUntil).Sub(now), 0)
	switch {
	case r.State == queued:
		return max(time.UnixMicro(r.QueuedUntil).Sub(now), 0) + store.StepMargin
	case r.awaitsAgent():
		return max(usual, time.Duration(r.KeepFor)*time.Microsecond)
	default:
		return usual
	}
}

// hasLapsed reports whether r exists only because of Keep, and does not concern the call.
func (s *search) hasLapsed(ctx context.Context, r *record) (bool, error) {
	if r.KeptUntil == 0 || r.awaitsAgent() || s.records.now().Before(r.written.Add(r.window())) {
		return false, nil
	}
	if s.how.StillNeeded == nil {
		return true, nil
	}
	needed, err := s.how.StillNeeded(ctx, r.written, r.window())
	return !needed, err
}
