package gateway

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline"
)

func (g *Gateway) sideTarget(p *pipeline.Pipeline, c *call.Call, tool *config.Tool, owner string) pipeline.Sender {
	if tool.Upstream.MCP != nil {
		return g.mcp.Side(p, c, tool, owner)
	}
	return httptool.Side(p.Config, c, tool)
}

// verify settles unknown actions, under whichever config is current, until ctx ends.
func (g *Gateway) verify(ctx context.Context) {
	g.shared.Verifications.Run(ctx, func(ctx context.Context, job pipeline.Verification, tries int) time.Duration {
		s := g.acquire()
		defer s.release()
		return s.Verify(ctx, job, tries)
	})
}

func (g *Gateway) breakerOpened(name string) {
	notice := notify.Data{ID: name, Summary: "The breaker of " + name + " has opened, because its calls keep failing."}
	if err := g.shared.Notifier.Send(context.Background(), notify.BreakerOpened, call.NewID("open"), notice); err != nil {
		g.log.Warn("could not queue the notice of an opened breaker", "breaker", name, "error", err)
	}
}
