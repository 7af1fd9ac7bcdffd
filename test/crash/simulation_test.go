package crash

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

// databases gives each trial its own numbered database in one shared Redis. A nil *databases
// stands for the embedded store.
type databases struct {
	addr string
	used atomic.Int32
}

func startRedis(t *testing.T) *databases {
	return &databases{addr: redistest.Start(t, "--databases", "1024").Addr}
}

// next returns the store setting for a new trial.
func (d *databases) next() string {
	if d == nil {
		return "dir: data"
	}
	return "redis: " + strconv.Quote(fmt.Sprintf("redis://%s/%d", d.addr, d.used.Add(1)))
}

// trial describes one run of a scenario.
type trial struct {
	scenario scenario
	protocol protocol
	redis    *databases
	// at is the point at which the gateway is killed or paused, or empty for a dry run.
	at     string
	pause  bool
	mutant string
}

// simulation is a trial in progress: its gateway, its tool, and all that has been observed.
type simulation struct {
	trial
	history

	t        *testing.T
	config   rig.Config
	gateway  *rig.Gateway
	director *director
	ledger   func() []effect
	// launches counts the agent's launches.
	launches int
	// away is set while the tool says to wait. No delivery is sent while holdFile exists.
	away     atomic.Bool
	holdFile string
	// resume continues the paused gateway and records its late answer. It is nil if no gateway
	// is paused.
	resume     func()
	violations []violation
}

// run carries out the trial, and returns the finished simulation with the violations found.
func (tr trial) run(t *testing.T) *simulation {
	s := &simulation{trial: tr, t: t, director: &director{at: tr.at, pause: tr.pause, halted: make(chan struct{}, 1), counts: map[string]int{}}}
	// A call that uses up much of its lease makes one extra write, to confirm its claim. A dry
	// run must find only the writes that every trial makes, so it gets a long lease.
	lease, timeout := "300ms", tr.scenario.timeout
	if tr.at == "" {
		lease, timeout = "1m", "1m"
	}
	s.config.URL, s.ledger = tr.protocol.serve(t)
	s.holdFile = filepath.Join(t.TempDir(), "hold")
	if tr.scenario.startsAway {
		s.away.Store(true)
		s.config.URL = s.whenBack(s.config.URL)
	}
	s.config.Top = fmt.Sprintf("store: {%s, lease: %s}", tr.redis.next(), lease)
	s.config.Upstream = fmt.Sprintf(`%s, timeout: %s, hold: %s, headers: {Authorization: Bearer %s}, tools: {refund: {%s, %s}}`,
		tr.protocol.upstream, timeout, tr.scenario.hold, upstreamToken, tr.protocol.match, strings.ReplaceAll(tr.scenario.tool, "UNDO", tr.protocol.undo))
	s.start("CRASH_DIRECTOR=" + rig.NewTool(t, s.director.handle).URL)

	if !tr.scenario.emptyLog {
		s.revoke()
	}
	if tr.scenario.before != nil {
		tr.scenario.before(s)
	}
	s.director.follow(s.gateway)
	tr.scenario.act(s)
	s.director.follow(nil)
	if tr.at != "" && !slices.Contains(s.director.points(), tr.at) {
		t.Fatalf("the gateway never reached its point, only %q", s.director.points())
	}
	if s.resume != nil {
		s.resume()
	}
	s.finish()
	return s
}

// finish does what agents and operators do after the fault: it retries, checks the guarantees,
// resolves any unknown action, and checks again.
func (s *simulation) finish() {
	s.scenario.act(s) // as if the last answer had been lost too
	if s.scenario.after != nil {
		s.scenario.after(s)
	}
	if s.scenario.emptyLog {
		s.revoke()
	}
	s.forbidden = append(s.forbidden, banned)
	s.retry(banned, s.calling(banned, "", rig.As(bannedAgent)))

	s.unknown = s.check()
	if len(s.violations) > 0 {
		return
	}
	if len(s.unknown) > 0 {
		s.resolve(s.unknown)
		s.scenario.act(s)
		s.check()
	}
	if goal := s.scenario.goal; s.lastOutcome(goal) != call.Done {
		s.report(stuck, "%v ended as %q", goal, s.lastOutcome(goal))
	}
}

func (s *simulation) start(env ...string) {
	s.gateway = rig.New(s.t, "--config", "toolgw.yaml")
	s.gateway.Env = append(env, "CRASH_MUTANT="+s.mutant, "CRASH_HOLD="+s.holdFile, "GOMAXPROCS=1", "GOGC=400") // The last two save CPU.
	s.gateway.Configure(s.config)
	s.gateway.Start()
	s.logs = append(s.logs, s.gateway.Log)
}

// attempt is one request by an agent or an operator. It may be called on any goroutine.
type attempt func(*rig.Gateway) answer

func (s *simulation) calling(a action, key string, headers ...string) attempt {
	return func(g *rig.Gateway) answer { return s.protocol.send(g, a, key, slices.Clone(headers)...) }
}

// try makes one attempt and records its answer. If the gateway halts meanwhile, try restarts
// it, or starts a second one beside a paused one, so that the next attempt has a running
// gateway.
func (s *simulation) try(a action, send attempt) answer {
	g, answers := s.gateway, make(chan answer, 1)
	go func() { answers <- send(g) }()
	// meanwhile has the effects that another gateway made while this attempt's was paused.
	var meanwhile []effect
	await := func() answer {
		got, ledger := rig.Receive(s.t, "an answer", answers), s.ledger()
		// Such a refusal may have been decided before the pause. It need only be true of its own call.
		if got.outcome == call.NotRun && (s.launches > 0 || s.scenario.delivers) {
			ledger = slices.DeleteFunc(ledger, func(e effect) bool { return slices.Contains(meanwhile, e) })
		}
		return s.observe(a, got, ledger)
	}
	select {
	case got := <-answers:
		answers <- got // Put it back for await.
		if len(s.director.halted) == 0 {
			return await()
		}
		<-s.director.halted
	case <-s.director.halted:
	}
	if s.pause {
		before := s.ledger()
		s.resume = func() {
			meanwhile = slices.DeleteFunc(s.ledger(), func(e effect) bool { return slices.Contains(before, e) })
			g.Signal(syscall.SIGCONT)
			// After a long pause the answer does not wait for its result to be stored.
			if await().outcome == call.Done {
				rig.Until(s.t, "the late result is stored", func() bool { return len(s.open(call.Unknown)) == 0 })
			}
			if s.scenario.delivers { // No answer shows when it has finished its delivery, but it does so before it exits.
				g.Stop(syscall.SIGTERM)
			}
		}
		s.start()
		return answer{}
	}
	got := await()
	rig.Equal(s.t, "the exit code of a killed gateway", g.Stop(syscall.Signal(0)), -1) // Signal 0 does nothing, so Stop only waits.
	g.Start()
	return got
}

// retry repeats an attempt, as an agent would, until it gets an answer that waiting will not
// change.
func (s *simulation) retry(a action, send attempt) (got answer) {
	rig.Until(s.t, fmt.Sprintf("%v has an answer", a), func() bool {
		got = s.try(a, send)
		return got != answer{} && !slices.Contains([]call.Code{call.InProgress, call.Locked, call.Unavailable}, got.code)
	})
	return got
}
