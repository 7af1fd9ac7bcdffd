package storm

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
)

// callAsOldLaunch settles an action in two launches, and then lets the first of them call every gateway again.
func (s *storm) callAsOldLaunch(ctx context.Context, a *action) error {
	if err := s.callUntilSettled(ctx, a); err != nil {
		return err
	}
	old := a.lastLaunch
	if err := s.callUntilSettled(ctx, a); err != nil {
		return err
	}
	a.oldLaunch = old
	for _, g := range s.gateways {
		s.call(ctx, a, g, lease/2)
	}
	a.oldLaunch = ""
	return nil
}

// checkFence checks that a call is refused if a newer launch had been answered before it began. Launches count as
// older and newer only where their calls do not overlap.
func (c *checker) checkFence(s *actionHistory, e event) {
	answered := func(e event) bool { return e.Outcome == call.Done || e.Outcome == call.Unknown }
	first := slices.IndexFunc(s.calls, func(own event) bool { return own.Launch == e.Launch && answered(own) })
	if e.Launch == "" || first < 0 || !slices.ContainsFunc(s.calls, func(newer event) bool {
		return newer.Launch != e.Launch && answered(newer) && s.calls[first].End < newer.Begin && newer.End < e.Begin
	}) {
		return
	}
	c.whileFenced++
	if e.Outcome != "" && e.Code != call.Revoked && e.Code != call.Unavailable {
		c.report(afterFence, "%s was answered %s", e.Call, e.Outcome)
	}
}
