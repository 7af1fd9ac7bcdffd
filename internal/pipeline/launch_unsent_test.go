package pipeline_test

import (
	"slices"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestACallThatItsLaunchStopsLeavesNoAction(t *testing.T) {
	withKey := func(last string) pt.Request { return keyed(pay, "3f2b8c1e-7a4d-4e9b-a6c5-d81f90b2c3a"+last) }
	pt.Run(t, "only the write that was sent is unknown", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		lost := playLaunch(g, 1, withKey("1"))[0].WantUnknown()
		playLaunch(g, 2, withKey("2"))[0].WantUnknown()

		var unknown []string
		for action, err := range g.Pipeline().Actions.Open(t.Context(), call.Unknown, store.Cursor{}) {
			if err != nil {
				t.Fatal(err)
			}
			unknown = append(unknown, action.Call)
		}
		if !slices.Equal(unknown, []string{lost.CallID}) {
			t.Errorf("the unknown calls are %q, want only %s", unknown, lost.CallID)
		}

		g.Resolve(lost, call.NotRun)
		playLaunch(g, 2, withKey("2"))[0].WantFresh(200)
		g.Tool.WantSent(2)
	})
}
