package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

func TestErrorThatProvesNothingStopsTheRetry(t *testing.T) {
	t.Parallel()
	const rpc, mutation = `{"jsonrpc":"2.0","id":1,"method":"refund"}`, `{"query":"mutation { refund { id } }"}`
	fixture := rig.NewFixture(t, rig.Config{Upstream: "tools: {sure: {match: /sure/*, failed_when: status == 400}}"})
	for i, c := range []struct {
		tool, request   string
		status          int
		answer, outcome string
	}{
		{"plain", refund, 400, `{"error":"the bank timed out"}`, "unknown"},
		{"plain", refund, 200, `{"ok":false,"error":"request_timeout"}`, "unknown"},
		{"plain", rpc, 200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"read ECONNRESET"}}`, "unknown"},
		{"plain", mutation, 200, `{"errors":[{"message":"socket hang up"}]}`, "unknown"},
		{"plain", mutation, 200, `{"errors":[{"message":"Unknown argument \"timeout\""}]}`, "failed"},
		{"plain", refund, 422, `{"error":"timeout must be positive"}`, "failed"},
		{"plain", refund, 408, `{"error":"Request Timeout"}`, "failed"},
		{"plain", refund, 401, `{"error":"your session timed out"}`, "failed"},
		{"sure", refund, 400, `{"error":"the bank timed out"}`, "failed"},
	} {
		fixture.Scenario(c.tool, fmt.Sprint(i), func(s *rig.Scenario) {
			s.Answer(rig.JSON(c.status, c.answer), rig.Created)
			s.Post(c.request).WantFresh(c.status).WantOutcome(c.outcome)
			if retry := s.Post(c.request); c.outcome == "failed" {
				retry.WantFresh(http.StatusCreated)
				return
			}
			s.WantSent(1)
		})
	}
}

// mcpTimeOutScenarios call tools that report a time-out, twice each.
func mcpTimeOutScenarios() (scenarios []mcpScenario) {
	for _, c := range []struct {
		tool, upstream, outcome string
		sent                    int
	}{
		{"refund", "", "unknown", 1},
		{"refund", "dedupe: {by: retry}", "unknown", 2},
		{"status", "", "", 2}, // a read has no outcome header,
		{"browser_click", "", "failed", 2},
		{"browser_click", "dedupe: {by: key}", "failed", 2},
	} {
		scenarios = append(scenarios, mcpScenario{name: "a time-out of " + c.tool + " " + c.upstream, only: rig.Stateless, upstream: c.upstream, run: func(p *mcpPeers) {
			sent := p.script(func(w http.ResponseWriter, m *protocol.Message) {
				_, _ = w.Write(protocol.Success(m.ID, []byte(`{"isError":true,"content":[{"type":"text","text":"TimeoutError: Timeout 5000ms exceeded."}]}`)).Raw)
			})
			call := p.message(1, protocol.CallTool, `{"name":"`+c.tool+`"}`)
			p.wantIn(p.post(call).WantOutcome(c.outcome).Body, "5000ms")
			p.post(call).WantOutcome(c.outcome)
			rig.Equal(p, "calls sent", sent(), c.sent)
		}})
	}
	return scenarios
}
