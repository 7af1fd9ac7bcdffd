package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// BeginLaunch returns a function that fences a caller's earlier launches now, as the launch's first call would.
// Launches are then ordered by when they started, and not by which is the first to call. The error may be
// resume.ErrFenced or resume.ErrExpired.
func BeginLaunch(p *Pipeline) func(context.Context, call.Caller) error {
	return func(ctx context.Context, caller call.Caller) error {
		name := p.Actions.Owner(&call.Call{Caller: caller})
		_, err := p.Launches.Enter(ctx, resume.Caller{Name: name, Run: caller.Run, Launch: caller.Launch}, p.Config.Runs.Keep)
		return err
	}
}
