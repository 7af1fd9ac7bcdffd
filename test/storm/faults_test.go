package storm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// lane groups faults by what they affect. The faults of one lane run one after another, and
// those of different lanes may overlap.
type lane int

const (
	gatewayLane lane = iota
	toolLane
	operatorLane
	storeLane
)

// faultKind is one kind of fault. inject returns once the fault has happened and is over.
type faultKind struct {
	name   string
	lane   lane
	inject func(s *storm, ctx context.Context, f fault) error
}

var commonFaults = []faultKind{
	{"kill", gatewayLane, (*storm).kill},
	{"pause", gatewayLane, (*storm).pause},
	{"reload", gatewayLane, (*storm).reload},
	{"tool reset", toolLane, (*storm).resetTool},
	{"revocation", operatorLane, (*storm).revoke},
	{"lost replies", storeLane, (*storm).loseReplies},
	{"delayed replies", storeLane, (*storm).delayReplies},
}

// fault is one entry of a schedule.
type fault struct {
	faultKind
	// due is how many actions must have begun before the fault is injected.
	due     int
	gateway int
	random  *rand.Rand
}

// schedule spreads faults evenly over the actions. It goes in rounds, and each round has every
// kind of fault once, in random order.
func schedule(seed uint64, kinds []faultKind, size size) (faults []fault) {
	r, count := rand.New(rand.NewPCG(seed, 0)), max(size.faults, len(kinds))
	for len(faults) < count {
		for _, i := range r.Perm(len(kinds)) {
			faults = append(faults, fault{
				faultKind: kinds[i], due: int((float64(len(faults)) + 2*r.Float64()) / float64(count+1) * float64(size.actions)),
				gateway: r.IntN(len(gatewayNames)), random: rand.New(rand.NewPCG(r.Uint64(), 0)),
			})
		}
	}
	return faults[:count]
}

func (f fault) upTo(longest time.Duration) time.Duration {
	return time.Duration(f.random.Int64N(int64(longest)))
}

// midWrite calls do while g is waiting for the answer to a write that the tool has performed.
func (s *storm) midWrite(ctx context.Context, g *gateway, do func() error) error {
	release := make(chan struct{})
	defer close(release)
	if err := offer(ctx, s.tool.holds[g.name], release); err != nil {
		return err
	}
	return do()
}

// offer sends a value to the tool, which receives only just after it has performed a write.
func offer[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return errors.New("no write reaches the tool")
	}
}

func (s *storm) kill(ctx context.Context, f fault) error {
	g := s.gateways[f.gateway]
	if err := s.midWrite(ctx, g, func() error { return g.stop(os.Kill) }); err != nil {
		return err
	}
	time.Sleep(f.upTo(lease / 2))
	return g.start(ctx)
}

func (s *storm) pause(ctx context.Context, f fault) error {
	g := s.gateways[f.gateway]
	if err := s.midWrite(ctx, g, func() error { return g.process.Signal(syscall.SIGSTOP) }); err != nil {
		return err
	}
	time.Sleep(lease*3/2 + f.upTo(lease))
	return g.process.Signal(syscall.SIGCONT)
}

// reload changes a gateway's config and tells it to reload.
func (s *storm) reload(_ context.Context, f fault) error {
	g := s.gateways[f.gateway]
	return errors.Join(g.configure(), g.process.Signal(syscall.SIGHUP))
}

func (s *storm) resetTool(ctx context.Context, f fault) (err error) {
	for n := 1 + f.random.IntN(4); n > 0 && err == nil; n-- {
		err = offer(ctx, s.tool.resets, struct{}{})
	}
	return err
}

// loseReplies breaks connections to Redis after it has run their commands.
func (s *storm) loseReplies(ctx context.Context, f fault) error {
	return s.breakReplies(ctx, f, &replyFault{lose: true, delay: f.upTo(50 * time.Millisecond)})
}

// delayReplies delays Redis's replies by up to about three seconds. That can be longer than a
// lease, and than the two seconds that a gateway waits for Redis.
func (s *storm) delayReplies(ctx context.Context, f fault) error {
	return s.breakReplies(ctx, f, &replyFault{delay: 100*time.Millisecond + f.upTo(3*time.Second)})
}

// breakReplies applies a fault to the Redis replies of one gateway or, one time in four, of
// all.
func (s *storm) breakReplies(ctx context.Context, f fault, broken *replyFault) error {
	all := f.random.IntN(4) == 0
	for i, g := range s.gateways {
		if all || i == f.gateway {
			g.proxy.replyFault.Store(broken)
			defer g.proxy.replyFault.Store(nil)
		}
	}
	time.Sleep(100*time.Millisecond + f.upTo(lease/2))
	return keepTrying(ctx, "breaking replies", func(context.Context) error {
		if broken.hits.Load() == 0 {
			return errors.New("none passes the proxy")
		}
		return nil
	})
}

// revoke revokes one of the busy agents, and later restores it. In between, that agent asks
// every gateway for a stored answer and for a new write.
func (s *storm) revoke(ctx context.Context, f fault) error {
	slot := f.random.IntN(len(s.agents))
	agent := s.agents[slot]
	old, fresh := s.newAction(agent), s.newAction(agent)
	if err := s.callUntilSettled(ctx, old); err != nil {
		return err
	}
	if err := s.command(ctx, f, "revoke", agent); err != nil {
		return err
	}
	began := s.history.now()
	for _, a := range []*action{old, fresh} {
		for _, g := range s.gateways {
			s.call(ctx, a, g, lease/2)
		}
	}
	time.Sleep(f.upTo(lease / 2))
	s.history.add(event{Type: revoked, Begin: began, Agent: agent})
	if err := s.command(ctx, f, "restore", agent); err != nil {
		return err
	}
	// A restore that seemed to fail may still take effect later, and would undo a second
	// revocation. So the agent is replaced by one with a new name.
	s.mu.Lock()
	s.agents[slot] = fmt.Sprintf("agent-%d-%d", slot, len(s.actions))
	s.mu.Unlock()
	return s.callUntilSettled(ctx, fresh)
}

// command tries one gateway after another, as an operator would.
func (s *storm) command(ctx context.Context, f fault, verb, agent string) error {
	return keepTrying(ctx, verb+" "+agent, func(ctx context.Context) error {
		f.gateway++
		client, err := s.gateways[f.gateway%len(s.gateways)].admin()
		if err == nil {
			_, err = admin.Post[admin.Revocation](ctx, client, "/v1/"+verb, admin.RevokeRequest{Kind: "agent", Name: agent})
		}
		if refusal, ok := errors.AsType[*admin.Error](err); ok && verb == "restore" && refusal.Status == http.StatusNotFound {
			return nil // an earlier try did it
		}
		return err
	})
}
