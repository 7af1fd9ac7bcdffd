package pipeline_test

import (
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestWritesAfterALoss(t *testing.T) {
	limited := pt.Config{Upstream: "tools: {pay: {match: /pay, limits: [{per: agent, window: 1h, max: 1}]}}"}
	pt.Run(t, "a refused write uses up nothing, however often it is tried", limited, func(t *testing.T, g *pt.Gateway) {
		g.Do(pay).WantFresh(200)
		g.Memory().Lose()
		for range 20 {
			g.Do(pay).WantRefused(call.Unavailable)
		}
		g.Tool.WantSent(1)
		pt.Equal(t, "accepting", g.Memory().Accept(t.Context(), g.Memory().Loss()), nil)
		g.Do(pay).WantFresh(200)
	})
	pt.Run(t, "observe mode refuses nothing", pt.Config{Upstream: "mode: observe"}, func(_ *testing.T, g *pt.Gateway) {
		g.Memory().Lose()
		g.Do(pay).WantFresh(200)
	})
}
