package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

func askReadiness(t *testing.T, g *rig.Gateway) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, g.AdminURL+"/readyz", nil)
	redisMust(t, err)
	reply := rig.Send(t, request)
	return fmt.Sprint(reply.Status, " ", reply.Body)
}

func TestLossStopsWritesOnEveryReplica(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*redistest.Server) error{
		"emptied":  func(s *redistest.Server) error { return s.Client.FlushAll(t.Context()).Err() },
		"set back": func(s *redistest.Server) error { s.Restart(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, tool, receiver := redistest.Start(t, "--appendonly", "no"), rig.NewTool(t, nil), rig.NewTool(t, nil)
			c := rig.Config{Store: rig.Store{Redis: redis}, URL: tool.URL, Top: "notify: [" + signedHook(receiver) + "]"}
			a, b := rig.Start(t, c), rig.Start(t, c)
			redisMust(t, redis.Client.Save(t.Context()).Err())
			a.Run("revoke", "agent", "rogue", "--reason", "it loops")
			a.Call("POST", "/refunds", refund).WantFresh(201)

			redisMust(t, lose(redis))
			b.Call("POST", "/refunds", refund).WantProblem(503, "unavailable").WantOutcome("not_run")
			notice := signedNotice(t, awaitNotices(t, receiver, 1, "store.lost")[0], notify.StoreLost)
			rig.Equal(t, "the notice's command", notice.Command, "toolgw store accept")
			late := rig.Start(t, c)
			for _, g := range []*rig.Gateway{a, b, late} {
				rig.Until(t, "reads work", func() bool { return g.Call("GET", "/orders", "").Status == 200 })
				g.Call("GET", "/orders", "", rig.As("rogue")).WantProblem(403, "revoked")
				g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable")
				awaitMetrics(t, g, "toolgw_store_lost 1")
				rig.Equal(t, "/readyz", strings.HasPrefix(askReadiness(t, g), "503 the store has lost data"), true)
				rig.Until(t, "the loss is logged", func() bool { return strings.Contains(g.Log(), "the store has lost data") })
			}
			tool.WantEffects(1)
			late.Run("health", "--alive")
			late.Run("revoke", "agent", "other")
			rig.Equal(t, "the reason that was written back", rig.Rows[admin.Revocation](late, "revocations")[0].Reason, "it loops")

			rig.Equal(t, "accepted", rig.Rows[admin.Acceptance](late, "store", "accept")[0].Accepted, true)
			first := a.Call("POST", "/refunds", refund).WantFresh(201)
			b.Call("POST", "/refunds", refund).WantReplayOf(first)
			rig.Equal(t, "/readyz", askReadiness(t, b), "200 ok\n")
			rig.Equal(t, "accepted again", rig.Rows[admin.Acceptance](b, "store", "accept")[0].Accepted, false)
			for _, request := range receiver.Requests() {
				rig.Equal(t, "the id of a notice", request.Header.Get("Webhook-Id"), receiver.Requests()[0].Header.Get("Webhook-Id"))
			}
		})
	}
}

func TestLossIsOnlyReportedWithContinue(t *testing.T) {
	t.Parallel()
	redis, tool := redistest.Start(t), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q, on_loss: continue}", redis.URL)})
	g.Run("revoke", "agent", "rogue")
	redisMust(t, redis.Client.FlushAll(t.Context()).Err())
	g.Call("POST", "/refunds", refund).WantFresh(201)
	awaitMetrics(t, g, "toolgw_store_lost 1")
	rig.Equal(t, "/readyz", askReadiness(t, g), "200 ok, but the store has lost data\n")
	rig.Until(t, "the revocation is back", func() bool { return len(rig.Rows[admin.Revocation](g, "revocations")) == 1 })
}

func TestLossLeavesMCPSessionsAndReadsWorking(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		store, server := rig.Redis(t), rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "refund"}, nil)
		server.Add(&mcp.Tool{Name: "orders"}, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: server.URL, Upstream: "protocol: mcp, tools: {refund: {}, orders: {effect: read}}"})
		redisMust(t, store.Redis.Client.FlushAll(t.Context()).Err())
		awaitMetrics(t, g, "toolgw_store_lost 1")

		agent := rig.Connect(t, g.URL+"/api", era, nil)
		agent.Call("refund", nil).WantProblem("unavailable", "not_run")
		agent.Call("orders", nil)
		rig.Equal(t, "the calls that reached the server", fmt.Sprint(len(server.Calls("refund")), len(server.Calls("orders"))), "0 1")
	})
}

// The old primary lives on for a moment after its only replica is promoted, and would take writes
// that the new one never gets.
func TestAPlannedFailoverLosesNothingByDefault(t *testing.T) {
	t.Parallel()
	servers, tool := redistest.StartSentinel(t, 1), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q}", servers.URL)})
	first := g.Call("POST", "/refunds", refund).WantFresh(201)

	redisMust(t, servers.Replicas()[0].Client.Do(t.Context(), "replicaof", "no", "one").Err())
	rig.Until(t, "the old primary has no replica", func() bool {
		return strings.Contains(servers.Primary().Client.Info(t.Context()).Val(), "connected_slaves:0")
	})
	g.Call("POST", "/late", refund).WantProblem(503, "unavailable")
	address := strings.Split(servers.Replicas()[0].Addr, ":")
	redisMust(t, servers.Watcher.Client.Do(t.Context(), "sentinel", "remove", "toolgw").Err())
	redisMust(t, servers.Watcher.Client.Do(t.Context(), "sentinel", "monitor", "toolgw", address[0], address[1], 1).Err())
	servers.Primary().Kill()

	callWhenHealed(t, g, "/late").WantFresh(201)
	g.Call("POST", "/refunds", refund).WantReplayOf(first)
	tool.WantEffects(2)
}
