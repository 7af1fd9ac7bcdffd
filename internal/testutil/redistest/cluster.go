package redistest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/daemon"
)

const (
	primaries = 3
	slots     = 16384
	tags      = 64 // toolgw's keys have the hash tags {0} to {63}
)

// Cluster is a Redis Cluster with three primaries. Its methods are safe on any
// goroutine, and run one at a time.
type Cluster struct {
	// URL names the first three nodes.
	URL string
	// Nodes begins with the nodes that were primaries at the start.
	Nodes []*Server

	mu        sync.Mutex
	groups    [primaries][]*Server // each a primary, then its replicas
	ids       map[*Server]string
	failovers int
}

// StartCluster gives each primary that many replicas, and returns when all the
// nodes agree and take commands.
func StartCluster(t testing.TB, replicas int) *Cluster {
	t.Helper()
	return startCluster(t, replicas, "")
}

func startCluster(t testing.TB, replicas int, certs string) *Cluster {
	t.Helper()
	c := &Cluster{ids: map[*Server]string{}}
	for i := range primaries * (1 + replicas) {
		bus := strconv.Itoa(daemon.ReservePort(t))
		node := StartTLS(t, certs, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "4000", "--cluster-allow-replica-migration", "no")
		must(t, node.do("cluster", "set-config-epoch", i+1))
		if i < primaries {
			must(t, node.do("cluster", "addslotsrange", i*slots/primaries, (i+1)*slots/primaries-1))
		}
		for _, other := range c.Nodes {
			must(t, other.do("cluster", "meet", host, node.port, bus))
		}
		c.Nodes, c.groups[i%primaries] = append(c.Nodes, node), append(c.groups[i%primaries], node)
		c.ids[node] = node.text("cluster", "myid")
	}
	c.URL = fmt.Sprintf("%s?addr=%s:%s&addr=%[2]s:%[4]s", c.Nodes[0].URL, host, c.Nodes[1].port, c.Nodes[2].port)
	for _, group := range c.groups {
		for _, replica := range group[1:] {
			must(t, await("a replica knows its primary", func() bool { return replica.do("cluster", "replicate", c.ids[group[0]]) == nil }))
		}
	}
	must(t, c.settle())
	return c
}

// Primaries returns the nodes that are primaries now.
func (c *Cluster) Primaries() []*Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return []*Server{c.groups[0][0], c.groups[1][0], c.groups[2][0]}
}

// settle waits until the replicas have caught up, and all nodes agree on the Cluster's layout.
func (c *Cluster) settle() error {
	for _, group := range c.groups {
		if err := group[0].awaitReplicas(len(group) - 1); err != nil {
			return err
		}
	}
	return c.agree()
}

func (c *Cluster) agree() error {
	return await("the nodes of the Cluster agree", func() bool {
		want := c.Nodes[0].view()
		return len(want) == len(c.Nodes) && !slices.ContainsFunc(c.Nodes, func(node *Server) bool {
			return !slices.Equal(node.view(), want) || !strings.Contains(node.text("cluster", "info"), "cluster_state:ok")
		})
	})
}

// view lists the id, primary and slots of each node that this one knows.
func (s *Server) view() (nodes []string) {
	for line := range strings.Lines(s.text("cluster", "nodes")) {
		if f := strings.Fields(line); len(f) >= 8 {
			nodes = append(nodes, fmt.Sprint(f[0], f[3], f[8:]))
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Failover kills a primary, each in turn, promotes its freshest replica, and
// returns when the old primary is back as a replica.
func (c *Cluster) Failover() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.groups[c.failovers%primaries]
	c.failovers++
	old := group[0]
	old.Kill()
	next, err := freshest(group[1:])
	if err != nil {
		return err
	}
	// FORCE skips the node time-out, but not the vote of the other primaries.
	if err := next.do("cluster", "failover", "force"); err != nil {
		return err
	}
	if err := await(next.Addr+" is promoted", next.isPrimary); err != nil {
		return err
	}
	group[slices.Index(group, next)], group[0] = old, next
	if err := old.restart(); err != nil {
		return err
	}
	return c.settle()
}

// Reshard moves three of the slots that toolgw uses.
func (c *Cluster) Reshard(rng *rand.Rand) error {
	for range 3 {
		if err := c.Move(rng.IntN(tags), func() {}); err != nil {
			return err
		}
	}
	return nil
}

// Move moves the slot of a hash tag to the next primary, one key at a time as redis-cli does.
// It moves the keys in reverse order of their names, and calls moved after each.
func (c *Cluster) Move(tag int, moved func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, key := context.Background(), fmt.Sprintf("{%d}", tag)
	owner := slices.IndexFunc(c.groups[:], func(group []*Server) bool { return group[0].do("exists", key) == nil })
	if owner < 0 {
		return fmt.Errorf("no primary serves %s", key)
	}
	from, to, third := c.groups[owner][0], c.groups[(owner+1)%primaries][0], c.groups[(owner+2)%primaries][0]
	slot, err := from.Client.ClusterKeySlot(ctx, key).Result()
	if err != nil {
		return err
	}
	set := func(on *Server, state string, node *Server) error {
		return on.do("cluster", "setslot", slot, state, c.ids[node])
	}
	if err := errors.Join(set(to, "importing", from), set(from, "migrating", to)); err != nil {
		return err
	}
	for {
		keys, err := from.Client.ClusterGetKeysInSlot(ctx, int(slot), 1000).Result()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return errors.Join(set(to, "node", to), set(from, "node", to), set(third, "node", to), c.agree())
		}
		slices.Sort(keys)
		for _, key := range slices.Backward(keys) {
			if err := from.do("migrate", host, to.port, key, 0, startTimeout.Milliseconds()); err != nil {
				return err
			}
			moved()
		}
	}
}
