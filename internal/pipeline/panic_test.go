package pipeline_test

import (
	"context"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// wantPanic makes a call and recovers from its panic, as net/http would.
func wantPanic(t *testing.T, g *pt.Gateway, r pt.Request) {
	t.Helper()
	defer func() { pt.Equal(t, "the call panicked", recover() != nil, true) }()
	g.Do(r)
}

func TestAPanicGivesEverythingBack(t *testing.T) {
	oneAtATime := pt.Config{Top: "requests: {max_calls: 1}", Upstream: "concurrency: {max: 1}"}
	pt.Run(t, "while the request is parsed", oneAtATime, func(t *testing.T, g *pt.Gateway) {
		faulty := pay
		faulty.WhileParsing = func() { panic("a fault in a parser") }
		wantPanic(t, g, faulty)
		g.Do(pay).WantFresh(200)
	})
	pt.Run(t, "while a write is sent, which turns unknown", oneAtATime, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(func(context.Context, pt.Sent) call.Result { panic("a fault in a sender") }, pt.OK)
		wantPanic(t, g, pay)
		g.Do(pay).WantUnknown()
		g.Do(lookUp).WantFresh(200)
		g.Tool.WantSent(2)
	})
}
