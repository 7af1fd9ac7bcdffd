package storm

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
)

// lane groups faults by what they affect. The faults of one lane run one after another, and
// those of different lanes may overlap.
type lane int

const (
	gatewayLane lane = iota
	configLane
	toolLane
	operatorLane
	// linkLane is for the network between the gateways and Redis.
	linkLane
	postgresLane
	postgresLinkLane
	storeLane
)

// faultKind is one kind of fault. inject returns once the fault has happened and is over.
type faultKind struct {
	name   string
	lane   lane
	inject func(s *storm, ctx context.Context, f fault) error
}

const killFault = "kill"

var commonFaults = append([]faultKind{
	{killFault, gatewayLane, (*storm).kill},
	{"pause", gatewayLane, (*storm).pause},
	{"blocked log", gatewayLane, (*storm).blockLog},
	{"configs differ", configLane, (*storm).mixConfigs},
	{"tool reset", toolLane, (*storm).resetTool},
	{"revocation", operatorLane, (*storm).revoke},
	{"lost replies", linkLane, (*storm).loseReplies},
	{"delayed replies", linkLane, (*storm).delayReplies},
	{"cut to Redis", linkLane, cut(toServer)},
	{"cut from Redis", linkLane, cut(fromServer)},
}, editFaults()...)

// fault is one entry of a schedule.
type fault struct {
	faultKind
	// due is how many actions must have begun before the fault is injected.
	due     int
	gateway int
	random  *rand.Rand
}

// schedule spreads faults evenly over size.spread actions. It goes in rounds, and each round has every
// kind of fault once, in random order.
func schedule(seed uint64, kinds []faultKind, size size) (faults []fault) {
	r, count := rand.New(rand.NewPCG(seed, 0)), max(size.faults, len(kinds))
	for len(faults) < count {
		for _, i := range r.Perm(len(kinds)) {
			faults = append(faults, fault{
				faultKind: kinds[i], due: int((float64(len(faults)) + 2*r.Float64()) / float64(count+1) * float64(size.spread)),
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

// blockLog keeps a gateway's log blocked until that gateway has reloaded its config, which it logs,
// and has then sent a write.
func (s *storm) blockLog(ctx context.Context, f fault) error {
	g := s.gateways[f.gateway]
	defer g.log.block()()
	if err := s.reload(ctx, g, func(map[string]bool) {}); err != nil {
		return err
	}
	time.Sleep(f.upTo(lease))
	return s.midWrite(ctx, g, func() error { return nil })
}

func (s *storm) resetTool(ctx context.Context, f fault) (err error) {
	for n := 1 + f.random.IntN(4); n > 0 && err == nil; n-- {
		err = offer(ctx, s.tool.resets, struct{}{})
	}
	return err
}
