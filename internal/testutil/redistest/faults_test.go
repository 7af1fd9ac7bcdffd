package redistest

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestSentinelPromotesTheFreshestReplica(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t, 2)
	for round := range 2 {
		stale, fresh := s.Replicas()[round], s.Replicas()[1-round]
		must(t, stale.CutOff())
		must(t, s.Primary().do("set", "k", round))
		must(t, await("a replica has the key", func() bool { return fresh.text("get", "k") == strconv.Itoa(round) }))
		must(t, s.Failover())
		if s.Primary() != fresh || !fresh.isPrimary() || stale.text("get", "k") != strconv.Itoa(round) {
			t.Fatalf("failover %d did not promote the replica that had the key", round)
		}
	}
}

func TestClusterFaultsChangeOwners(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 1)
	before := c.Nodes[1].text("cluster", "nodes")
	must(t, c.Reshard(rand.New(rand.NewPCG(1, 2))))
	if ranges, err := c.Nodes[1].Client.Do(t.Context(), "cluster", "slots").Slice(); err != nil || len(ranges) <= primaries {
		t.Errorf("no slot moved (%v) from\n%s", err, before)
	}
	must(t, c.Failover())
	if c.Nodes[0].isPrimary() || !c.Nodes[primaries].isPrimary() {
		t.Error("the first primary and its replica did not change places")
	}
}
