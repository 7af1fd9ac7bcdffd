package proxy

import (
	"log/slog"
	"testing"

	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store/memory"
)

func TestRequestGetsTheStepsOfItsOwnConfig(t *testing.T) {
	s := memory.New()
	server := NewServer(s, openKeys(t, s), nil, slog.New(slog.DiscardHandler))
	before, after := &pipeline.Pipeline{Config: parseConfig(t, "")}, &pipeline.Pipeline{Config: parseConfig(t, "pin: true")}
	// A request that began before a reload may get here after one that began later.
	for i, p := range []*pipeline.Pipeline{before, after, before, after} {
		steps := server.stepsFor(p)
		if steps.parser.config != p.Config {
			t.Errorf("request %d got the steps of another config", i)
		}
		if server.stepsFor(p) != steps {
			t.Errorf("the steps of request %d were built twice", i)
		}
	}
}
