//go:build resume

// Package resume kills the agents of examples/resume, which use real SDKs, and starts them again
// under `toolgw run`. `make test-resume` installs what it needs.
package resume

import (
	"os"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, rig.BuildStatic)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An agent is a file in examples/resume.
type agent struct {
	file string
	// program runs the file. Its path begins at the repository's root.
	program string
	// streams is set if the agent prints the model's words as they come.
	streams bool
	// traces is set if the agent uploads traces, which differ in each launch.
	traces bool
	// onReplicas are the moments at which it is also killed with running gateways. The Python agents
	// have one each, because they are slow to start.
	onReplicas []moment
}

var (
	openAI    = agent{file: "openai_agent.py", program: "bin/openai-agents/bin/python", streams: true, onReplicas: []moment{midway}}
	langGraph = agent{file: "langgraph_agent.py", program: "bin/langgraph/bin/python", traces: true, onReplicas: []moment{answered}}
	aiSDK     = agent{file: "ai_sdk_agent.ts", program: "bin/openai-agents/bin/node", streams: true, onReplicas: everyMoment}
)

func forEachAgent(t *testing.T, test func(*testing.T, agent)) {
	t.Parallel()
	for _, a := range []agent{openAI, langGraph, aiSDK} {
		t.Run(a.file, func(t *testing.T) { t.Parallel(); test(t, a) })
	}
}

var (
	duringPayout = point{roundOf("pay"), waiting}
	afterPayout  = point{roundOf("model_3"), waiting}
)

// Each launch is killed one round later than the one before it.
func TestKilledAtEveryStep(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		killAtEveryStep := func(name string, newRun func(*testing.T, agent) *run, moments []moment) {
			for _, m := range moments {
				t.Run(name+"/"+string(m), func(t *testing.T) {
					t.Parallel()
					r := newRun(t, a)
					for n := range task {
						r.killAt(point{n, m})
					}
					r.finish()
					r.wantEachStepOnce()
				})
			}
		}
		killAtEveryStep("no config", withNoConfig, everyMoment)
		killAtEveryStep("replicas", withReplicas, a.onReplicas)
	})
}

// This is the control: it shows that the agents do pay twice, and that the ledger sees it.
func TestPaysTwiceWithoutReplay(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		r := withNoConfig(t, a)
		r.flags = []string{"--no-replay"}
		r.killAt(afterPayout)
		r.finish()
		rig.Equal(t, "payouts", len(r.ledger.of("pay")), 2)
		rig.Equal(t, "calls for the model's first answer", len(r.ledger.of("model_1")), 2)
	})
}

// The gateway outlives `toolgw run`, and takes the payout's answer.
func TestKilledWithItsLauncherDuringThePayout(t *testing.T) {
	t.Parallel()
	r := withNoConfig(t, aiSDK)
	r.killWithLauncherAt(duringPayout)
	r.finish()
	r.wantEachStepOnce()
}

func TestKilledWithItsGatewayAfterThePayout(t *testing.T) {
	t.Parallel()
	r := withNoConfig(t, aiSDK)
	r.killWithGatewayAt(afterPayout)
	r.finish()
	r.wantEachStepOnce("model_3")
}

// Nobody is left to take the payout's answer, so the next launch is told that its outcome is unknown.
func TestKilledWithItsGatewayDuringThePayout(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		r := withNoConfig(t, a)
		r.killWithGatewayAt(duringPayout)
		output := r.finish()
		rig.Equal(t, "payouts", len(r.ledger.of("pay")), 1)
		rig.Equal(t, "told that the outcome is unknown", strings.Contains(output, "may or may not"), true)
		rig.Equal(t, "gave up", strings.Contains(output, givingUp), true)
	})
}
