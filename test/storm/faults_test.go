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

// lane is what a fault strikes. Faults of one lane follow each other, and those of
// different lanes overlap.
type lane int

const (
	gatewayLane lane = iota
	toolLane
	operatorLane
	storeLane
)

// faultKind is one kind of fault. strike returns once the fault has happened and is over.
type faultKind struct {
	name   string
	lane   lane
	strike func(s *storm, ctx context.Context, f fault) error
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
	// due is how many actions begin before it.
	due     int
	gateway int
	random  *rand.Rand
}

// schedule spreads faults over actions, in shuffled rounds that each have every kind.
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

// midWrite does something while a gateway waits for the answer to a write that has run.
func (s *storm) midWrite(ctx context.Context, g *gateway, do func() error) error {
	release := make(chan struct{})
	defer close(release)
	if err := offer(ctx, s.tool.holds[g.name], release); err != nil {
		return err
	}
	return do()
}

// offer waits until the tool has had an effect, and so taken a value.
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

// reload has a gateway take up a changed config.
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

// loseReplies breaks connections after their commands have run.
func (s *storm) loseReplies(ctx context.Context, f fault) error {
	return s.troubleReplies(ctx, f, &trouble{lose: true, delay: f.upTo(50 * time.Millisecond)})
}

// delayReplies may outlast a lease, and the two seconds that a gateway waits for Redis.
func (s *storm) delayReplies(ctx context.Context, f fault) error {
	return s.troubleReplies(ctx, f, &trouble{delay: 100*time.Millisecond + f.upTo(3*time.Second)})
}

// troubleReplies strikes one gateway, or now and then all.
func (s *storm) troubleReplies(ctx context.Context, f fault, trouble *trouble) error {
	all := f.random.IntN(4) == 0
	for i, g := range s.gateways {
		if all || i == f.gateway {
			g.proxy.trouble.Store(trouble)
			defer g.proxy.trouble.Store(nil)
		}
	}
	time.Sleep(100*time.Millisecond + f.upTo(lease/2))
	return persist(ctx, "troubling replies", func(context.Context) error {
		if trouble.met.Load() == 0 {
			return errors.New("none passes the proxy")
		}
		return nil
	})
}

// revoke bars one of the busy agents. Meanwhile that agent also asks every gateway for
// an answer that is stored, and for a new write.
func (s *storm) revoke(ctx context.Context, f fault) error {
	place := f.random.IntN(len(s.agents))
	agent := s.agents[place]
	old, fresh := s.newAction(agent), s.newAction(agent)
	if err := s.insist(ctx, old); err != nil {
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
	// A restore that seemed to fail may yet be carried out, so no name is revoked twice.
	s.mu.Lock()
	s.agents[place] = fmt.Sprintf("agent-%d-%d", place, len(s.actions))
	s.mu.Unlock()
	return s.insist(ctx, fresh)
}

// command tries one gateway after another, as an operator would.
func (s *storm) command(ctx context.Context, f fault, verb, agent string) error {
	return persist(ctx, verb+" "+agent, func(ctx context.Context) error {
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
