package crash

import (
	"fmt"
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

// databases hands out the databases of one Redis. A nil one means the embedded store.
type databases struct {
	addr string
	used atomic.Int32
}

func startRedis(t *testing.T) *databases {
	return &databases{addr: redistest.Start(t, "--databases", "1024").Addr}
}

func (d *databases) next() string {
	if d == nil {
		return "dir: data"
	}
	return "redis: " + strconv.Quote(fmt.Sprintf("redis://%s/%d", d.addr, d.used.Add(1)))
}

// take is one playing of a scene.
type take struct {
	scene    scene
	protocol protocol
	redis    *databases
	// at is the point at which the gateway is killed or paused, or empty for a dry run.
	at     string
	pause  bool
	mutant string
}

// stage is a take under way.
type stage struct {
	take
	history

	t        *testing.T
	config   rig.Config
	gateway  *rig.Gateway
	director *director
	ledger   func() []effect
	// wake resumes the gateway that is paused, if there is one, and hears its answer.
	wake   func()
	faults []fault
}

// play returns the stage as the take left it, with its faults.
func (k take) play(t *testing.T) *stage {
	s := &stage{take: k, t: t, director: &director{at: k.at, pause: k.pause, halted: make(chan struct{}, 1), counts: map[string]int{}}}
	// A call that is slow for its lease confirms its claim in one more write. A dry run
	// must find only the writes that every take makes.
	lease, timeout := "300ms", k.scene.timeout
	if k.at == "" {
		lease, timeout = "1m", "1m"
	}
	s.config.URL, s.ledger = k.protocol.serve(t)
	s.config.Top = fmt.Sprintf("store: {%s, lease: %s}", k.redis.next(), lease)
	s.config.Upstream = fmt.Sprintf(`%s, timeout: %s, hold: %s, headers: {Authorization: Bearer %s}, tools: {refund: {%s, %s}}`,
		k.protocol.upstream, timeout, k.scene.hold, upstreamToken, k.protocol.match, strings.ReplaceAll(k.scene.tool, "UNDO", k.protocol.undo))
	s.start("CRASH_DIRECTOR=" + rig.NewTool(t, s.director.hear).URL)

	if !k.scene.cold {
		s.revoke()
	}
	if k.scene.before != nil {
		k.scene.before(s)
	}
	s.director.follow(s.gateway)
	k.scene.act(s)
	s.director.follow(nil)
	if k.at != "" && !slices.Contains(s.director.points(), k.at) {
		t.Fatalf("the gateway never reached its point, only %q", s.director.points())
	}
	if s.wake != nil {
		s.wake()
	}
	s.carryOn()
	return s
}

// carryOn is all that agents and operators do once the worst is over.
func (s *stage) carryOn() {
	s.scene.act(s) // as if the last answer had been lost too
	if s.scene.after != nil {
		s.scene.after(s)
	}
	if s.scene.cold {
		s.revoke()
	}
	s.forbidden = append(s.forbidden, banned)
	s.insist(banned, s.calling(banned, "", rig.As(bannedAgent)))

	if s.unknown = s.check(); len(s.faults) > 0 {
		return
	}
	if len(s.unknown) > 0 {
		s.resolve(s.unknown)
		s.scene.act(s)
		s.check()
	}
	if goal := s.scene.goal; s.lastWord(goal) != call.Done {
		s.blame(stuck, "%v ended as %q", goal, s.lastWord(goal))
	}
}

func (s *stage) start(env ...string) {
	s.gateway = rig.New(s.t, "--config", "toolgw.yaml")
	s.gateway.Env = append(env, "CRASH_MUTANT="+s.mutant, "GOMAXPROCS=1", "GOGC=400") // cheaper to start
	s.gateway.Configure(s.config)
	s.gateway.Start()
	s.logs = append(s.logs, s.gateway.Log)
}

// attempt is one try of an agent or an operator. It is safe on any goroutine.
type attempt func(*rig.Gateway) answer

func (s *stage) calling(a action, key string, headers ...string) attempt {
	return func(g *rig.Gateway) answer { return s.protocol.send(g, a, key, slices.Clone(headers)...) }
}

// try makes an attempt. If its gateway halts, the next attempt finds one that runs.
func (s *stage) try(a action, send attempt) answer {
	g, answers := s.gateway, make(chan answer, 1)
	go func() { answers <- send(g) }()
	hear := func() answer { return s.note(a, rig.Receive(s.t, "an answer", answers), s.ledger()) }
	select {
	case got := <-answers:
		if answers <- got; len(s.director.halted) == 0 {
			return hear()
		}
		<-s.director.halted
	case <-s.director.halted:
	}
	if s.pause {
		s.wake = func() { g.Signal(syscall.SIGCONT); hear() }
		s.start()
		return answer{}
	}
	got := hear()
	rig.Equal(s.t, "the exit code of a killed gateway", g.Stop(syscall.Signal(0)), -1) // signal 0 only waits
	g.Start()
	return got
}

// insist retries as an agent would, until an answer comes that waiting will not change.
func (s *stage) insist(a action, send attempt) (got answer) {
	rig.Until(s.t, fmt.Sprintf("%v has an answer", a), func() bool {
		got = s.try(a, send)
		return got != answer{} && !slices.Contains([]call.Code{call.InProgress, call.Locked, call.Unavailable}, got.code)
	})
	return got
}
