package storm

import (
	"context"
	"errors"
	"time"
)

// loseReplies breaks connections to Redis after it has run their commands.
func (s *storm) loseReplies(ctx context.Context, f fault) error {
	return s.breakReplies(ctx, f, &linkFault{lose: true, delay: f.upTo(50 * time.Millisecond)})
}

// delayReplies delays Redis's replies by up to about three seconds. That can be longer than a
// lease, and than the two seconds that a gateway waits for Redis.
func (s *storm) delayReplies(ctx context.Context, f fault) error {
	return s.breakReplies(ctx, f, &linkFault{delay: 100*time.Millisecond + f.upTo(3*time.Second)})
}

// breakReplies applies a fault to the Redis replies of one gateway or, one time in four, of
// all.
func (s *storm) breakReplies(ctx context.Context, f fault, broken *linkFault) error {
	all := f.random.IntN(4) == 0
	for i, g := range s.gateways {
		if all || i == f.gateway {
			g.proxy.faults[fromServer].Store(broken)
			defer g.proxy.faults[fromServer].Store(nil)
		}
	}
	time.Sleep(100*time.Millisecond + f.upTo(lease/2))
	return broken.awaitHit(ctx)
}

// cut stops one gateway's traffic in one direction, for longer than a lease. As with TCP, what was
// sent meanwhile arrives when the cut ends, even if its sender has given up by then.
func cut(in direction) func(*storm, context.Context, fault) error {
	return func(s *storm, ctx context.Context, f fault) error {
		broken, link := &linkFault{healed: make(chan struct{})}, &s.gateways[f.gateway].proxy.faults[in]
		link.Store(broken)
		defer close(broken.healed)
		defer link.Store(nil)
		time.Sleep(lease*3/2 + f.upTo(lease*3/2))
		return broken.awaitHit(ctx)
	}
}

// awaitHit keeps the fault on until it has hit. It now lets handshakes through, because a gateway
// that has only new connections would otherwise never get as far as a script.
func (broken *linkFault) awaitHit(ctx context.Context) error {
	broken.onlyHits.Store(true)
	return keepTrying(ctx, "breaking the link", func(context.Context) error {
		if broken.hits.Load() == 0 {
			return errors.New("no write passes the proxy")
		}
		return nil
	})
}
