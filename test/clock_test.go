package test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/test/rig"
)

func TestRedisClockIsOffAndSteps(t *testing.T) {
	t.Parallel()
	store, tool := rig.Redis(t), rig.NewTool(t, echoThing)
	store.Redis.Skew(-2 * time.Hour)
	c := rig.Config{Store: store, URL: tool.URL, Top: fmt.Sprintf("store: {redis: %q, lease: 4s}", store.Redis.URL), Upstream: `hold: 10ms, tools: {
		make: {match: POST /things, lock: things, undo: {request: "DELETE /things/{{ result.id }}"}},
		pay: {match: POST /pay, limits: [{per: agent, window: 1h, max: 1}]},
		ask: {match: POST /ask, approval: {expires: 1h}}}`}
	first, second := rig.Start(t, c), rig.Start(t, c)
	create := func(g *rig.Gateway, id string) rig.Reply {
		return g.Call(http.MethodPost, "/things", `{"id":"`+id+`"}`)
	}
	stepTo := func(skew time.Duration, words string) {
		store.Redis.Skew(skew)
		for _, g := range []*rig.Gateway{first, second} {
			rig.Until(t, "the skew is logged", func() bool { return strings.Contains(g.Log(), words) })
		}
	}
	payer := rig.As("payer")
	began := time.Now()
	create(first, "a").WantFresh(200)
	first.Call(http.MethodPost, "/pay", `{"n":1}`, payer).WantFresh(200)
	first.Call(http.MethodPost, "/ask", `{}`, payer).WantProblem(428, "approval_pending")

	// While a write is running, the clock leaps past its lease, its lock, the budget and the approval.
	held, release := rig.Held(t)
	tool.Answer(held)
	reply, _ := first.Begin(http.MethodPost, "/things", `{"id":"slow"}`)
	tool.AwaitRequests(3)
	store.Redis.Skew(30 * time.Hour)
	create(second, "b").WantProblem(409, "locked")
	stepTo(30*time.Hour, "30h0m0s")
	create(second, "slow").WantProblem(409, "in_progress")
	second.Call(http.MethodPost, "/pay", `{"n":2}`, payer).WantProblem(429, "limit_exceeded")
	tool.Answer(echoThing)
	release()
	rig.Receive(t, "the slow write", reply).WantFresh(201)
	wantText(t, "the metrics", scrapeMetrics(t, second), "\ntoolgw_store_clock_skew_seconds 10")

	stepTo(-7*time.Hour, "7h0m0s")
	create(second, "b").WantFresh(200)
	asked := rig.Rows[approval.Request](second, "approvals", "list")
	if len(asked) != 1 || asked[0].Expires.Sub(began.Add(time.Hour)).Abs() > time.Minute {
		t.Errorf("want one request that expires in an hour; got %+v", asked)
	}
	done := rig.Rows[audit.Record](second, "calls", "list", "--since", "5m", "--tool", "make", "--outcome", "done", "--decision", "sent")
	rig.Equal(t, "the writes listed", len(done), 3)
	rollback := tryRollback(second, "--agent", done[0].Agent, "--since", began.Format(time.RFC3339Nano))
	steps := rollback.want(t, "undone undone undone", "")
	rig.Equal(t, "the first and last undo", steps[0].Undo+", "+steps[2].Undo, "DELETE /things/b, DELETE /things/a")
	tool.WantEffects(7)
}

func TestADeadGatewayIsNoticedAfterRedisClockStepsBack(t *testing.T) {
	t.Parallel()
	store := rig.Redis(t)
	store.Redis.Skew(0)
	never, _ := rig.Held(t)
	tool := rig.NewTool(t, never)
	c := rig.Config{Store: store, URL: tool.URL}
	dying, other := rig.Start(t, c), rig.Start(t, c)
	dying.Begin(http.MethodPost, "/things", `{}`)
	tool.AwaitRequests(1)
	dying.Stop(os.Kill)
	store.Redis.Skew(-time.Hour)
	rig.Until(t, "the action turns unknown", func() bool { return other.Call(http.MethodPost, "/things", `{}`).Problem.Code == "outcome_unknown" })
	rig.Equal(t, "the requests", len(tool.Requests()), 1)
}
