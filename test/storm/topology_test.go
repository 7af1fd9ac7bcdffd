package storm

import (
	"context"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// deployment is a running Redis of one topology, and the faults that apply only to that
// topology.
type deployment struct {
	url string
	// replicas is the gateways' store.replicas.
	replicas int
	faults   []faultKind
}

type topology struct {
	name  string
	start func(*testing.T) deployment
}

var topologies = []topology{{"single", startSingle}, {"sentinel", startSentinel}, {"cluster", startCluster}}

func storeFault(name string, inject func(fault) error) faultKind {
	return faultKind{name, storeLane, func(_ *storm, _ context.Context, f fault) error { return inject(f) }}
}

func startSingle(t *testing.T) deployment {
	server := redistest.Start(t)
	return deployment{url: server.URL, faults: []faultKind{storeFault("Redis restart", func(f fault) error {
		server.Kill()
		time.Sleep(f.upTo(lease))
		server.Restart()
		return nil
	})}}
}

func startSentinel(t *testing.T) deployment {
	sentinel := redistest.StartSentinel(t, 1)
	return deployment{url: sentinel.URL, replicas: 1, faults: []faultKind{
		storeFault("failover", func(fault) error { return sentinel.Failover() }),
	}}
}

func startCluster(t *testing.T) deployment {
	cluster := redistest.StartCluster(t, 0)
	return deployment{url: cluster.URL, faults: []faultKind{
		storeFault("resharding", func(f fault) error { return cluster.Reshard(f.random) }),
	}}
}
