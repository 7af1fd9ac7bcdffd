package gateway

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// answerArchive returns nil if kept answers stay in the store.
func (r resources) answerArchive() resume.Archive {
	if r.history == nil {
		return nil
	}
	return r.history.Answers()
}

func (g *Gateway) answerMovers() []history.Mover {
	m := g.shared.Launches.Mover(g.runsKeep)
	return []history.Mover{m.Move, m.Sweep, m.Prune}
}

func (g *Gateway) expireRuns(ctx context.Context) { g.shared.Launches.Run(ctx, g.runsKeep) }

func (g *Gateway) runsKeep() time.Duration { return g.shared.Latest().Config.Runs.Keep }
