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
	approvalRules = `
approvals: {max_pending: 20}
rules: [{name: big-orders, when: 'tool == "order"', then: require_approval, message: Orders need a buyer.}]`
	approvalTools = `retries: 0, hold: 1ms, tools: {
		pay: {match: "/pay/*", approval: {}, dedupe: {ignore: [args.note]}, redact: [args.address]},
		big: {match: "/big/*", approval: {when: args.amount > 100}},
		order: {match: "/order/*"},
		again: {match: "/again/*", dedupe: {repeat: approval}},
		held: {match: "/held/*", approval: {}, hold: 30s},
		brief: {match: "/brief/*", approval: {expires: 5s}},
		resent: {match: "/resent/*", approval: {}, key_header: Idempotency-Key},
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

func TestApprovals(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		stage := rig.NewFixture(t, rig.Config{Store: store, Top: approvalRules, Upstream: approvalTools})
		whatNeedsApproval(stage)
		whatApprovalCovers(stage)
		approvalAfterAFirstTry(stage)
		approvalDecisions(stage)
		approvalOfDrafts(stage)
	})
}

func whatNeedsApproval(stage *rig.Fixture) {
	stage.Scenario("big", "a condition", func(s *rig.Scenario) {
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
	stage.Scenario("order", "a rule", func(s *rig.Scenario) {
		reply := s.Post(toApprove)
		wantText(s.T, "the detail", reply.Problem.Detail, "Orders need a buyer.")
		rig.Equal(s.T, "the rule", shownApproval(s.Gateway, approveCall(s.Gateway, reply)).Rule, "big-orders")
		s.Post(toApprove).WantFresh(201)
		s.WantSent(1)
	})
	stage.Scenario("again", "each repeat", func(s *rig.Scenario) {
		s.Post(toApprove).WantFresh(201)
		repeat := repeatAfter(s.Post(toApprove))
		id := approveCall(s.Gateway, s.Post(toApprove, repeat))
		second := s.Post(toApprove, repeat).WantFresh(201)
		replay := s.Post(toApprove, repeat).WantReplayOf(second)
		wantAskedAnew(s.T, s.Post(toApprove, repeatAfter(replay)), id)
		s.WantSent(2)
	})
	stage.Scenario("pay", "each read", func(s *rig.Scenario) {
		id := approveCall(s.Gateway, s.Get())
		s.Get().WantFresh(200)
		wantAskedAnew(s.T, s.Get(), id)
		s.WantSent(1)
	})
	stage.Scenario("held", "a call that still waits goes on", func(s *rig.Scenario) {
		reply, _ := s.Begin(http.MethodPost, s.Path, toApprove, rig.As("patient"))
		var ids []string
		rig.Until(s.T, "it has asked", func() bool { ids = approvalsOf(s.Gateway, "patient", "pending"); return ids != nil })
		s.Run("approvals", "approve", ids[0])
		rig.Receive(s.T, "the answer", reply).WantFresh(201)
		s.WantSent(1)
	})
}

func whatApprovalCovers(stage *rig.Fixture) {
	stage.Scenario("pay", "only the content shown, from its caller", func(s *rig.Scenario) {
		const body = `{"amount":5,"note":"a","address":"1 Elm Street"}`
		id := approveCall(s.Gateway, s.Post(body, s.Key))
		for _, other := range []rig.Reply{
			s.Post(`{"amount":6,"note":"a","address":"1 Elm Street"}`, s.Key),
			s.Post(`{"amount":5,"note":"b","address":"1 Elm Street"}`, s.Key),
			s.Post(`{"amount":5,"note":"a","address":"2 Oak Street"}`, s.Key),
			s.Call(http.MethodPost, s.Path+"?all=1", body, s.Key),
			s.Call(http.MethodPut, s.Path, body, s.Key),
			s.Post(body, s.Key, "X-Tenant: other"),
			s.Post(body, s.Key, rig.As("other")),
			s.Post(body, s.Key, actingFor("ann", "bot")),
		} {
			wantAskedAnew(s.T, other, id)
		}
		s.WantSent(0)
		s.Post(`{ "note":"a", "address":"1 Elm Street", "amount":5.0 }`, s.Key).WantFresh(201)
		s.WantSent(1)
	})
	stage.Scenario("pay", "one action, whatever its keys", func(s *rig.Scenario) {
		id := askedFor(s.Post(toApprove))
		rig.Equal(s.T, "the request of a call with a key", approveCall(s.Gateway, s.Post(toApprove, s.Key)), id)
		first := s.Post(toApprove, s.Key+"-later").WantFresh(201)
		s.Post(toApprove, s.Key).WantReplayOf(first)
		replay := s.Post(toApprove).WantReplayOf(first)
		next := wantAskedAnew(s.T, s.Post(toApprove, s.Key+"-new"), id)
		rig.Equal(s.T, "what it ran as before", shownApproval(s.Gateway, next).RanAs, first.CallID())
		askedFor(s.Post(toApprove, repeatAfter(replay)))
		s.WantSent(1)
	})
	stage.Scenario("pay", "a PUT, once", func(s *rig.Scenario) {
		put := func() rig.Reply { return s.Call(http.MethodPut, s.Path, toApprove) }
		approveCall(s.Gateway, put())
		first := put().WantFresh(201)
		put().WantReplayOf(first)
		s.WantSent(1)
	})
	stage.Scenario("pay", "not an agent that is revoked since", func(s *rig.Scenario) {
		approveCall(s.Gateway, s.Post(toApprove, rig.As("fired")))
		s.Run("revoke", "agent", "fired")
		s.Post(toApprove, rig.As("fired")).WantProblem(403, "revoked")
		s.WantSent(0)
	})
}

func approvalAfterAFirstTry(stage *rig.Fixture) {
	stage.Scenario("pay", "a refused try keeps the approval", func(s *rig.Scenario) {
		s.Answer(rig.JSON(429, `{}`), rig.Created)
		id := approveCall(s.Gateway, s.Post(toApprove))
		s.Post(toApprove).WantFresh(429)
		s.Post(toApprove).WantFresh(201)
		wantAskedAnew(s.T, s.Post(toApprove, s.Key), id)
		s.WantSent(2)
	})
	stage.Scenario("pay", "an unknown try spends it until it is resolved", func(s *rig.Scenario) {
		s.Answer(rig.Drop, rig.Created)
		askedFor(s.Post(toApprove, s.Key))
		id := approveCall(s.Gateway, s.Post(toApprove))
		lost := s.Post(toApprove).WantProblem(502, "outcome_unknown")
		s.Post(toApprove).WantProblem(409, "outcome_unknown")
		s.Post(toApprove, s.Key).WantProblem(409, "outcome_unknown")
		s.WantSent(1)
		s.Run("calls", "resolve", lost.CallID(), "--not-run", "--force")
		s.Post(toApprove, s.Key).WantFresh(201)
		wantAskedAnew(s.T, s.Post(toApprove, s.Key+"-new"), id)
		s.WantSent(2)
	})
	stage.Scenario("resent", "a safe resend needs no second approval", func(s *rig.Scenario) {
		s.Answer(rig.Drop, rig.Created)
		approveCall(s.Gateway, s.Post(toApprove))
		s.Post(toApprove).WantOutcome("unknown")
		s.Post(toApprove).WantFresh(201)
		sent := s.WantSent(2)
		rig.Equal(s.T, "the key of the resend", sent[1].Header.Get("Idempotency-Key"), sent[0].Header.Get("Idempotency-Key"))
	})
}

func approvalDecisions(stage *rig.Fixture) {
	stage.Scenario("pay", "a denial gives its reason, and stands", func(s *rig.Scenario) {
		id := askedFor(s.Post(toApprove))
		s.Run("approvals", "deny", id, "--reason", "It was refunded by phone")
		wantCommandFails(s.T, s.Gateway, "it is denied", "approvals", "approve", id)
		wantText(s.T, "the detail", s.Post(toApprove, s.Key).WantProblem(403, "approval_denied").Problem.Detail, "refunded by phone")
		s.WantSent(0)
	})
	stage.Scenario("pay", "what does not exist is not decided", func(s *rig.Scenario) {
		id := askedFor(s.Post(toApprove))
		wantCommandFails(s.T, s.Gateway, "no such approval", "approvals", "approve", "apr_nothing")
		wantCommandFails(s.T, s.Gateway, "no such approval", "approvals", "show", id+"/content")
		wantCommandFails(s.T, s.Gateway, "is not a state", "approvals", "list", "--state", "open")
	})
	stage.Scenario("pay", "nobody approves their own call", func(s *rig.Scenario) {
		for _, caller := range []string{rig.As("oncall"), actingFor("OnCall", "bot")} {
			id := askedFor(s.Post(toApprove, caller))
			wantCommandFails(s.T, s.Gateway, "nobody approves their own call", "approvals", "approve", id)
			rig.Equal(s.T, "the request", askedFor(s.Post(toApprove, caller)), id)
		}
		s.WantSent(0)
	})
	stage.Scenario("brief", "requests and approvals expire", func(s *rig.Scenario) {
		agent := rig.As("slow")
		ignored, unclaimed := askedFor(s.Post(`{}`, agent)), approveCall(s.Gateway, s.Post(toApprove, agent))
		rig.Until(s.T, "it is unclaimed", func() bool { return approvalsOf(s.Gateway, "slow", "unclaimed") != nil })
		rig.Equal(s.T, "the expired", fmt.Sprint(approvalsOf(s.Gateway, "slow", "expired")), "["+ignored+"]")
		rig.Equal(s.T, "the pending", len(approvalsOf(s.Gateway, "slow", "pending")), 0)
		wantCommandFails(s.T, s.Gateway, "it is expired", "approvals", "approve", ignored)
		wantAskedAnew(s.T, s.Post(`{}`, agent), ignored)
		wantAskedAnew(s.T, s.Post(toApprove, agent), unclaimed)
		s.WantSent(0)
	})
	stage.Scenario("pay", "a burst does not pass the cap", func(s *rig.Scenario) {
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
