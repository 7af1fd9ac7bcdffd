package test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

func onRedis(url string, replicas int, tool *rig.Tool) rig.Config {
	return rig.Config{URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q, replicas: %d}", url, replicas)}
}

func redisMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRedisSentinel(t *testing.T) {
	t.Parallel()
	servers := redistest.StartSentinel(t, 1)
	twoGatewaysThrough(t, servers.URL, servers.Failover)
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	twoGatewaysThrough(t, cluster.URL, func() error {
		return errors.Join(cluster.Reshard(rand.New(rand.NewPCG(1, 2))), cluster.Failover())
	})
	for _, primary := range cluster.Primaries() {
		if actions, err := primary.Client.Keys(t.Context(), "*:r:action/*").Result(); len(actions) == 0 {
			t.Errorf("%s holds no action (%v)", primary.Addr, err)
		}
	}
}

// twoGatewaysThrough sends identical calls to two gateways at once, before, during and after a
// fault in Redis. Each action must have exactly one effect.
func twoGatewaysThrough(t *testing.T, url string, fault func() error) {
	tool := rig.NewTool(t, nil)
	gateways := []*rig.Gateway{rig.Start(t, onRedis(url, 1, tool)), rig.Start(t, onRedis(url, 1, tool))}
	var answers []string // for each action, a body that an agent got with a 201, if any
	path := func(action int) string { return fmt.Sprint("/refunds/", action) }
	twins := func() {
		action, body := len(answers), ""
		for _, reply := range rig.Together(4, func(i int) rig.Reply { return gateways[i%2].Call("POST", path(action), refund) }) {
			if reply.Status == 201 {
				body = reply.Body
			}
		}
		answers = append(answers, body)
	}
	for range 40 {
		twins()
	}
	gateways[0].Run("revoke", "agent", "early")

	var over atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		for ; !over.Load(); time.Sleep(30 * time.Millisecond) {
			twins()
		}
	})
	err := fault()
	over.Store(true)
	load.Wait()
	redisMust(t, err)

	for action, first := range answers {
		reply := callWhenHealed(t, gateways[action%2], path(action))
		if reply.Status != 201 || first != "" && (!reply.Replayed() || reply.Body != first) {
			t.Errorf("action %d was answered %q, and its retry %d %s", action, first, reply.Status, reply.Body)
		}
	}
	effects := map[string]int{}
	for _, effect := range tool.Effects() {
		effects[effect.URI]++
	}
	for action := range answers {
		rig.Equal(t, "effects of "+path(action), effects[path(action)], 1)
	}

	gateways[1].Run("revoke", "agent", "late")
	for _, g := range gateways {
		g.Call("POST", "/revoked", refund, rig.As("early")).WantProblem(403, "revoked")
		g.Call("POST", "/revoked", refund, rig.As("late")).WantProblem(403, "revoked")
	}
	tool.WantEffects(len(answers))
	gateways[0].Run("audit", "verify")
}

// Without a replica that must confirm, Redis acknowledges the claim and then loses it in a
// failover, and the retry is sent again once an operator accepts that. With one, the call is
// refused and nothing is lost. The default stays at one for a while after the replica has left.
func TestRedisUnconfirmedFailover(t *testing.T) {
	t.Parallel()
	for replicas, want := range map[string]struct{ status, effects int }{"replicas: 0": {201, 2}, "replicas: 1": {503, 1}, "": {503, 1}} {
		t.Run(cmp.Or(replicas, "by default"), func(t *testing.T) {
			t.Parallel()
			servers, tool := redistest.StartSentinel(t, 1), rig.NewTool(t, nil)
			g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q, %s}", servers.URL, replicas)})
			g.Call("GET", "/orders", "").WantFresh(200)
			redisMust(t, servers.AwaitReplicas())

			redisMust(t, servers.Replicas()[0].CutOff())
			rig.Equal(t, "the status of the call", g.Call("POST", "/refunds", refund).Status, want.status)
			redisMust(t, servers.Failover())
			if want.status == 201 {
				awaitMetrics(t, g, "toolgw_store_lost 1")
				g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable")
				rig.Until(t, "the loss is accepted", func() bool { _, err := g.Try("store", "accept"); return err == nil })
			}
			callWhenHealed(t, g, "/refunds").WantFresh(201)
			tool.WantEffects(want.effects)
		})
	}
}

func TestRedisReplicasMustConfirm(t *testing.T) {
	t.Parallel()
	servers, tool := redistest.StartSentinel(t, 1), rig.NewTool(t, nil)
	g, replica := rig.Start(t, onRedis(servers.URL, 1, tool)), servers.Replicas()[0]
	g.Call("GET", "/orders", "").WantFresh(200)

	redisMust(t, replica.CutOff())
	g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable").WantOutcome("not_run")
	if out, err := g.Try("revoke", "agent", "other"); err == nil {
		t.Errorf("a revocation that no replica has was reported as made: %s", out)
	}
	tool.WantEffects(0)

	redisMust(t, errors.Join(replica.Reconnect(), servers.AwaitReplicas()))
	callWhenHealed(t, g, "/refunds").WantFresh(201)
	g.Run("revoke", "agent", "other")
	g.Call("POST", "/refunds", refund, rig.As("other")).WantProblem(403, "revoked")
	tool.WantEffects(1)
}

func TestRedisTLS(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T, certs string) string{
		"one server": func(t *testing.T, certs string) string { return redistest.StartTLS(t, certs).URL },
		"sentinel":   func(t *testing.T, certs string) string { return redistest.StartTLSSentinel(t, certs).URL },
		"cluster":    func(t *testing.T, certs string) string { return redistest.StartTLSCluster(t, certs).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, tool := rig.New(t, "--config", "toolgw.yaml"), rig.NewTool(t, nil)
			newTestAuthority(t).writeTo(g)
			url := start(t, g.Dir)
			configure := func(keys string) {
				g.Configure(rig.Config{URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q, tls: {%s}}", url, keys)})
			}
			const client = "cert_file: leaf.crt, key_file: leaf.key"
			for keys, want := range map[string]string{
				client: "unknown authority",
				client + ", ca_file: ca.crt, server_name: other.example": "other.example",
			} {
				configure(keys)
				if _, err := g.Try("serve", "--config", "toolgw.yaml"); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("with %s the start gave %v, want %q", keys, err, want)
				}
			}

			configure(client + ", ca_file: ca.crt")
			g.Start()
			first := g.Call("POST", "/refunds", refund).WantFresh(201)
			g.Call("POST", "/refunds", refund).WantReplayOf(first)
			tool.WantEffects(1)
		})
	}
}

// The gateway makes no writes here, so it cannot learn from a failed commit that its primary
// has lost its replica.
func TestRedisRevocationsNeedAConfirmedPrimary(t *testing.T) {
	t.Parallel()
	servers, tool := redistest.StartSentinel(t, 1), rig.NewTool(t, nil)
	g := rig.Start(t, onRedis(servers.URL, 1, tool))
	g.Call("GET", "/orders", "").WantFresh(200)

	const lapse = "cannot read revocations"
	before := strings.Count(g.Log(), lapse)
	redisMust(t, servers.Replicas()[0].CutOff())
	rig.Until(t, "the gateway doubts its primary", func() bool { return strings.Count(g.Log(), lapse) > before })
	g.Call("GET", "/orders", "").WantProblem(503, "unavailable")
	rig.Equal(t, "reads that reached the tool", len(tool.Requests()), 1)
}
