package gateway

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// newDeliveries returns the stored calls that the gateway sends for their agents. Each try counts as a call in flight,
// so Close waits for it, and none begins once the gateway is shutting down.
func newDeliveries(g *Gateway, cfg *config.Config, latest func() *pipeline.Pipeline) *delivery.Deliveries {
	courier := pipeline.Courier{
		Latest: latest,
		Acquire: func() (*pipeline.Pipeline, func()) {
			if g.shutdown.begun() || !g.shutdown.enter() {
				return nil, nil
			}
			s := g.snapshots.acquire()
			return s.pipeline, func() { s.release(); g.shutdown.leave() }
		},
		Target: func(p *pipeline.Pipeline, c *call.Call, stored *delivery.Call) pipeline.Target {
			if stored.MCP {
				return g.mcp.Delivery(p, stored)
			}
			return httptool.Delivery(p.Config, c, stored)
		},
	}
	return delivery.New(g.resources.store, g.resources.keys, courier, cfg.Audit.Retention, g.log)
}
