//go:build resume

package resume

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

const killedStatus = 128 + int(syscall.SIGKILL)

// A run is one agent's work on the claim, over all its launches.
type run struct {
	*services
	t     *testing.T
	agent agent
	// dir is the working folder and the home of every launch.
	dir string
	// flags are more flags of `toolgw run`.
	flags []string
	// replicas serve the launches in turn. If there are none, each launch starts its own gateway.
	replicas []*rig.Gateway
	launches []*launch
}

// withNoConfig returns a run for which nothing is set up.
func withNoConfig(t *testing.T, a agent) *run {
	r := &run{services: startServices(t), t: t, agent: a, dir: t.TempDir()}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the ledger:", r.ledger.all())
		}
	})
	return r
}

// withReplicas returns a run on two running gateways that share a Redis, and list the services.
func withReplicas(t *testing.T, a agent) *run {
	r := withNoConfig(t, a)
	config := rig.Config{Store: rig.Redis(t), Top: fmt.Sprintf(`
proxy: {others: deny}
upstreams:
  model: {url: %[2]q, tls: {ca_file: %[1]q}}
  claims: {url: %[3]q}
  office: {url: %[4]q, tls: {ca_file: %[1]q}, protocol: mcp}
  traces: {url: %[5]q, tls: {ca_file: %[1]q}}`, r.certificate, r.modelURL, r.apiURL, r.mcpURL, r.tracesURL)}
	r.replicas = []*rig.Gateway{rig.Start(t, config), rig.Start(t, config)}
	return r
}

func (r *run) environment() []string {
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "XDG_STATE_HOME=" + r.dir, "PYTHONDONTWRITEBYTECODE=1",
		"CLAIMS_API=" + r.apiURL, "CLAIMS_MCP=" + r.mcpURL,
		"OPENAI_BASE_URL=" + r.modelURL, "OPENAI_API_KEY=scripted", "OPENAI_AGENTS_DISABLE_TRACING=1",
		"ANTHROPIC_BASE_URL=" + r.modelURL, "ANTHROPIC_API_KEY=scripted",
	}
	if r.agent.traces {
		env = append(env, "LANGSMITH_TRACING=true", "LANGSMITH_ENDPOINT="+r.tracesURL, "LANGSMITH_API_KEY=scripted")
	}
	if len(r.replicas) == 0 {
		return append(env, "SSL_CERT_FILE="+r.certificate, "HTTP_PROXY="+r.deadEnd, "HTTPS_PROXY="+r.deadEnd)
	}
	// Here the agent does not trust the services' certificate, so it reaches them only through the gateway's CA.
	return append(env, "TOOLGW_ADMIN="+r.replicas[len(r.launches)%len(r.replicas)].AdminURL, "TOOLGW_ADMIN_TOKEN="+rig.OperatorToken)
}

func (r *run) start(kill point) *launch {
	root, err := filepath.Abs("../..")
	must(r.t, err)
	l := newLaunch(r.t, kill)
	r.launch.Store(l)
	l.start(r.dir, r.environment(), append([]string{"--run", "claim-17"}, r.flags...),
		[]string{filepath.Join(root, r.agent.program), filepath.Join(root, "examples/resume", r.agent.file), claim})
	r.launches = append(r.launches, l)
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("the launch that was to end at %v printed:\n%s", kill, l.output())
		}
	})
	return l
}

// startUntil starts a launch, and returns when it has come to a point. The services keep it there.
func (r *run) startUntil(p point) *launch {
	r.t.Helper()
	traces := r.traces.Load()
	l := r.start(p)
	steps := task[p.round]
	l.until(fmt.Sprintf("%v, %s", steps, p.moment), func() bool {
		sent := !slices.ContainsFunc(steps, func(step string) bool { return len(r.ledger.of(step)) == 0 })
		switch {
		case p.moment == waiting:
			return sent
		case p.moment == answered:
			return !slices.ContainsFunc(steps, func(step string) bool { return !r.got(l, step) })
		case len(steps) == 2:
			return sent && r.got(l, steps[1])
		case isModel(steps[0]) && r.agent.streams:
			return strings.Contains(l.output(), "["+steps[0]+" ")
		default:
			return l.halfSent.Load()
		}
	})
	if r.agent.traces {
		l.until("a trace is uploaded", func() bool { return r.traces.Load() > traces })
	}
	return l
}

// got reports whether a launch has had a whole answer to a step.
func (r *run) got(l *launch, step string) bool {
	return slices.ContainsFunc(r.ledger.of(step), func(e entry) bool { return strings.Contains(l.output(), e.lastWords()) })
}

func (r *run) killAt(p point) {
	r.t.Helper()
	l := r.startUntil(p)
	l.killAgent()
	// Nothing keeps an agent from ending by itself once it has the last answer.
	if status := l.status(); status != killedStatus && (status != 0 || p != point{len(task) - 1, answered}) {
		r.t.Fatalf("toolgw run ended with status %d, want %d", status, killedStatus)
	}
}

// killWithLauncherAt also kills `toolgw run`. Its gateway is another process, and lives on.
func (r *run) killWithLauncherAt(p point) {
	r.t.Helper()
	r.startUntil(p).killAll()
}

var gatewayPid = regexp.MustCompile(`listening.*\bpid\W+(\d+)`)

// killWithGatewayAt kills the gateway too, as the loss of the machine would. It must be the run's first launch.
func (r *run) killWithGatewayAt(p point) {
	r.t.Helper()
	l := r.startUntil(p)
	var logged [][]byte
	l.until("the gateway has logged its process id", func() bool {
		log, _ := os.ReadFile(filepath.Join(r.dir, "toolgw/run/gateway/log"))
		logged = gatewayPid.FindSubmatch(log)
		return logged != nil
	})
	pid, err := strconv.Atoi(string(logged[1]))
	must(r.t, err)
	l.killAll(pid)
}

// finish runs a launch to its end, and returns what it printed.
func (r *run) finish() string {
	r.t.Helper()
	l := r.start(never)
	rig.Equal(r.t, "the exit status", l.status(), 0)
	return l.output()
}

// wantEachStepOnce checks the ledger against what the launches printed. lost are the model calls
// that were in flight when the gateway was killed.
func (r *run) wantEachStepOnce(lost ...string) {
	r.t.Helper()
	last := r.launches[len(r.launches)-1]
	for _, step := range slices.Concat(task...) {
		entries := r.ledger.of(step)
		if slices.Contains(writes, step) || isModel(step) && !slices.Contains(lost, step) {
			rig.Equal(r.t, "entries of "+step, len(entries), 1)
		}
		if !r.got(last, step) {
			r.t.Errorf("the last launch got no answer to %s", step)
		}
		// The other steps may be made again only if no launch had got its answer.
		for _, e := range entries[:max(len(entries)-1, 0)] {
			if slices.ContainsFunc(r.launches, func(l *launch) bool { return strings.Contains(l.output(), e.lastWords()) }) {
				r.t.Errorf("%s was answered, and then made again", e.receipt())
			}
		}
	}
}
