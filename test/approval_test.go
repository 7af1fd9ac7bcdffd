package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	approvalRules = "approvals: {max_pending: 20}"
	approvalTools = `retries: 0, hold: 1ms, tools: {
		pay: {match: "/pay/*", approval: {}},
		big: {match: "/big/*", approval: {when: args.amount > 100}},
		held: {match: "/held/*", approval: {}, hold: 30s},
		draft: {match: "POST /draft/{id}", approval: {watch: {request: "GET /draft/{{ params.id }}"}}}}`
	toApprove = `{"amount":500}`
)

// askedFor returns the id of the request that a call was left waiting for.
func askedFor(reply rig.Reply) string {
	return reply.WantProblem(http.StatusPreconditionRequired, "approval_pending").Problem.ApprovalID
}

func approveCall(g *rig.Gateway, reply rig.Reply) (id string) {
	id = askedFor(reply)
	g.Run("approvals", "approve", id)
	return id
}

func shownApproval(g *rig.Gateway, id string) admin.ApprovalDetail {
	return rig.Rows[admin.ApprovalDetail](g, "approvals", "show", id)[0]
}

func approvalsOf(g *rig.Gateway, agent, state string) (ids []string) {
	for _, request := range rig.Rows[approval.Request](g, "approvals", "list", "--state", state) {
		if request.Agent == agent {
			ids = append(ids, request.ID)
		}
	}
	return ids
}

func wantAskedAnew(t *testing.T, reply rig.Reply, old string) (id string) {
	t.Helper()
	if id = askedFor(reply); id == old {
		t.Fatalf("the call shares the request %s, want one of its own", old)
	}
	return id
}

// TestApprovals covers the commands, the real stores and HTTP. The logic is tested in internal/pipeline.
func TestApprovals(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Top: approvalRules, Upstream: approvalTools})
		whatNeedsApproval(fixture)
		approvalDecisions(fixture)
		approvalOfDrafts(fixture)
	})
}

func whatNeedsApproval(fixture *rig.Fixture) {
	fixture.Scenario("big", "a condition", func(s *rig.Scenario) {
		s.Post(`{"amount":100}`).WantFresh(201)
		id := askedFor(s.Post(toApprove).WantOutcome("not_run"))
		s.WantSent(1)
		s.Run("approvals", "approve", id)
		s.WantSent(1)
		first := s.Post(toApprove).WantFresh(201)
		s.Post(toApprove).WantReplayOf(first)
		rig.Equal(s.T, "the body sent", s.WantSent(2)[1].Body, toApprove)
		rig.Equal(s.T, "the state", shownApproval(s.Gateway, id).State, approval.Used)
		rig.Equal(s.T, "the approval on record", recordOfReply(s.Gateway, first).Approval, id)
	})
	fixture.Scenario("held", "a call that still waits goes on", func(s *rig.Scenario) {
		reply, _ := s.Begin(http.MethodPost, s.Path, toApprove, rig.As("patient"))
		var ids []string
		rig.Until(s.T, "it has asked", func() bool { ids = approvalsOf(s.Gateway, "patient", "pending"); return ids != nil })
		s.Run("approvals", "approve", ids[0])
		rig.Receive(s.T, "the answer", reply).WantFresh(201)
		s.WantSent(1)
	})
}

func approvalDecisions(fixture *rig.Fixture) {
	fixture.Scenario("pay", "a denial gives its reason, and stands", func(s *rig.Scenario) {
		id := askedFor(s.Post(toApprove))
		s.Run("approvals", "deny", id, "--reason", "It was refunded by phone")
		wantCommandFails(s.T, s.Gateway, "it is denied", "approvals", "approve", id)
		wantText(s.T, "the detail", s.Post(toApprove, s.Key).WantProblem(403, "approval_denied").Problem.Detail, "refunded by phone")
		s.WantSent(0)
	})
	fixture.Scenario("pay", "what does not exist, or is the operator's own, is not decided", func(s *rig.Scenario) {
		wantCommandFails(s.T, s.Gateway, "nobody approves their own call", "approvals", "approve", askedFor(s.Post(toApprove, rig.As("oncall"))))
		id := askedFor(s.Post(toApprove))
		wantCommandFails(s.T, s.Gateway, "no such approval", "approvals", "approve", "apr_nothing")
		wantCommandFails(s.T, s.Gateway, "no such approval", "approvals", "show", id+"/content")
		wantCommandFails(s.T, s.Gateway, "is not a state", "approvals", "list", "--state", "open")
	})
	fixture.Scenario("pay", "a burst does not pass the cap", func(s *rig.Scenario) {
		ask := func(i int) rig.Reply { return s.Post(fmt.Sprintf(`{"amount":%d}`, i), rig.As("eager")) }
		for i, reply := range rig.Together(50, ask) {
			if reply.Status != http.StatusPreconditionRequired {
				reply.WantProblem(429, "limit_exceeded")
			} else {
				rig.Equal(s.T, "the request of a retry", askedFor(ask(i)), askedFor(reply))
			}
		}
		// A burst may be refused a little early, since refused calls count while they are being refused.
		for i := 50; i < 70 && ask(i).Status == http.StatusPreconditionRequired; {
			i++
		}
		pending := approvalsOf(s.Gateway, "eager", "pending")
		rig.Equal(s.T, "the pending requests", len(pending), 20)
		askedFor(s.Post(toApprove, rig.As("modest")))
		s.Run("approvals", "deny", pending[0])
		askedFor(ask(100))
		s.WantSent(0)
	})
}
