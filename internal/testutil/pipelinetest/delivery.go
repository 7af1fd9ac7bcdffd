package pipelinetest

import (
	"log/slog"
	"testing/synctest"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// Store implements pipeline.Storable.
func (x *target) Store(stored *delivery.Call) (whyNot string) {
	stored.Method, stored.Path, stored.Body, stored.Host = x.call.Method, x.call.Path, x.call.Body.Bytes, "localhost"
	return ""
}

// newDeliveries returns deliveries that are read as the HTTP adapter reads them, and sent to the fake tool.
func newDeliveries(g *Gateway, cfg *config.Config, log *slog.Logger) *delivery.Deliveries {
	return delivery.New(g.store, g.keys, pipeline.Courier{
		Latest:  g.Pipeline,
		Acquire: func() (*pipeline.Pipeline, func()) { return g.Pipeline(), func() {} },
		Target: func(p *pipeline.Pipeline, c *call.Call, stored *delivery.Call) pipeline.Target {
			adapter := httptool.Delivery(p.Config, c, stored)
			return &target{gateway: g, call: c, destination: adapter.Destination(), parse: func() (pipeline.Parsed, *call.Problem) { return adapter.Parse(c) }}
		},
	}, cfg.Audit.Retention, log)
}

// WantQueued fails the test unless the call was told that its action is queued.
func (r Reply) WantQueued() Reply {
	r.t.Helper()
	return r.WantProblem(call.Queued, call.Pending)
}

// Delivery returns the delivery that a call was told of, once all work has gone as far as it can without time passing.
func (g *Gateway) Delivery(r Reply) *delivery.Delivery {
	g.t.Helper()
	synctest.Wait()
	d, err := g.Pipeline().Deliveries.Get(g.t.Context(), r.WantQueued().Problem.DeliveryID)
	g.check(err)
	return d
}

// Cancel cancels the delivery that a call was told of, as the operator "oncall".
func (g *Gateway) Cancel(r Reply) error {
	_, err := g.Pipeline().Deliveries.Cancel(g.t.Context(), r.WantQueued().Problem.DeliveryID, "oncall", "")
	return err
}
