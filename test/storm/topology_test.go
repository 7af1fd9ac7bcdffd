package storm

import (
	"context"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// deployment is a running Redis of one topology.
type deployment struct {
	url string
	// settings are more keys for the gateways' store.
	settings string
	// primaries returns the servers that are primaries now.
	primaries func() []*redistest.Server
	// fault applies only to this topology.
	fault faultKind
}

type topology struct {
	name  string
	start func(testing.TB) deployment
}

var topologies = []topology{{"single", startSingle}, {"sentinel", startSentinel}, {"cluster", startCluster}}

func storeFault(name string, inject func(fault) error) faultKind {
	return faultKind{name, storeLane, func(_ *storm, _ context.Context, f fault) error { return inject(f) }}
}

// faults returns the faults of the Redis servers themselves.
func (d deployment) faults() []faultKind {
	kinds := []faultKind{d.fault, storeFault("frozen Redis", d.freeze)}
	if redistest.CanSkew {
		kinds = append(kinds, storeFault("skewed clock", d.skew))
	}
	return kinds
}

// freeze stops a primary for longer than a lease, and often for longer than a gateway waits for it.
// It then runs the commands that have queued up.
func (d deployment) freeze(f fault) error {
	server := oneOf(f.random, d.primaries()...)
	server.Pause()
	defer server.Resume()
	time.Sleep(lease*3/2 + f.upTo(lease))
	return nil
}

// skew steps a primary's clock to as much as an hour ahead or behind, and leaves it there.
func (d deployment) skew(f fault) error {
	oneOf(f.random, d.primaries()...).Skew(f.upTo(2*time.Hour) - time.Hour)
	return nil
}

func startSingle(t testing.TB) deployment {
	server := redistest.Start(t)
	return deployment{
		url: server.URL, primaries: func() []*redistest.Server { return []*redistest.Server{server} },
		fault: storeFault("Redis restart", func(f fault) error {
			server.Kill()
			time.Sleep(f.upTo(lease))
			server.Restart()
			return nil
		}),
	}
}

func startSentinel(t testing.TB) deployment {
	sentinel := redistest.StartSentinel(t, 1)
	return deployment{
		url: sentinel.URL, settings: ", replicas: 1", primaries: func() []*redistest.Server { return []*redistest.Server{sentinel.Primary()} },
		fault: storeFault("failover", func(fault) error { return sentinel.Failover() }),
	}
}

func startCluster(t testing.TB) deployment {
	cluster := redistest.StartCluster(t, 0)
	return deployment{
		url: cluster.URL, primaries: cluster.Primaries,
		fault: storeFault("resharding", func(f fault) error { return cluster.Reshard(f.random) }),
	}
}
