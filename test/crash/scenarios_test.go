package crash

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	bannedAgent = "banned"
	runID       = "run-1"
	agentReason = "it came broken"
)

var (
	refund = action{Tool: "refund", Order: "ord_1", Amount: 40}
	wipe   = action{Tool: "wipe", Order: "ord_1", Amount: 40}
	// banned is an action that only a revoked agent asks for.
	banned = action{Tool: "refund", Order: "ord_banned", Amount: 1}
)

// scenario is a piece of work during which a gateway is killed or paused.
type scenario struct {
	name string
	// tool holds the settings of the tool "refund". The word UNDO is replaced by the
	// protocol's undo setting.
	tool          string
	timeout, hold string
	// emptyLog starts the scenario with an empty audit log, so that the writes that begin a
	// hash chain are points too. Other scenarios first revoke an agent, and that revocation
	// must survive the crash.
	emptyLog      bool
	needsApproval bool
	budget        int
	// delivers is set if the gateway sends calls by itself, and startsAway if the tool at first says to wait.
	delivers, startsAway bool
	// act tries to do goal until its outcome is done or unknown. The gateway is halted only
	// during act, which is later run again as a retry. before and after may be nil.
	goal               action
	before, act, after func(*simulation)
}

var plainWrite = scenario{
	name: "write", timeout: "20s", hold: "1s", emptyLog: true, goal: refund,
	act: func(s *simulation) { s.retry(refund, s.calling(refund, "")) },
}

func refundWithKey(s *simulation) { s.retry(refund, s.calling(refund, "k-1")) }

var approvedWrite = scenario{
	name: "approval", tool: "approval: {}", timeout: "20s", hold: "0s", needsApproval: true, goal: refund,
	act: func(s *simulation) {
		rig.Until(s.t, "the approval is given", func() bool {
			if s.retry(refund, s.calling(refund, "k-1", "Toolgw-Run: "+runID, "Toolgw-Reason: "+agentReason)).code != call.ApprovalPending {
				return true
			}
			s.approve(refund)
			return false
		})
	},
	after: func(s *simulation) {
		s.checkCaseFile()
		larger := action{Tool: "refund", Order: refund.Order, Amount: 4000}
		s.forbidden = append(s.forbidden, larger)
		s.retry(larger, s.calling(larger, "k-2"))
		// This has the approved content but a new key, so it is a new action that nobody
		// approved. Its answer is not recorded, since it is not a retry. Only the ledger is
		// checked for it.
		s.calling(refund, "k-3")(s.gateway)
	},
}

// lockedWrite has a short time-out, because a dead gateway's lock is held until the time-out.
var lockedWrite = scenario{
	name: "lock", tool: "lock: orders", timeout: "1500ms", hold: "1s", goal: refund, act: refundWithKey,
	after: func(s *simulation) {
		rival := action{Tool: "refund", Order: "ord_2", Amount: 40}
		if got := s.retry(rival, s.calling(rival, "", rig.As("rival"))); got.outcome == call.NotRun {
			s.report(stuck, "the next holder of the lock was told %s", got.code)
		}
	},
}

// budgetedWrite has a budget for three refunds. An unknown refund stays charged until it is
// resolved, so two more must fit wherever the gateway was halted.
var budgetedWrite = scenario{
	name: "budget", tool: "limits: [{per: agent, window: 24h, max: 120, cost: args.amount}]", timeout: "20s", hold: "1s",
	budget: 120, goal: refund, act: refundWithKey,
	after: func(s *simulation) { s.spendTheRest(2) },
}

// spendTheRest asks for one more refund than should fit in the budget.
func (s *simulation) spendTheRest(fitting int) {
	for i := range fitting + 1 {
		next := action{Tool: "refund", Order: fmt.Sprint("ord_more_", i), Amount: 40}
		if got := s.retry(next, s.calling(next, "")); i < fitting && got.outcome != call.Done {
			s.report(leftHeld, "a refund within the budget was told %s", got.code)
		}
	}
}

// refusedWrite begins with a call that takes a lock and a charge, and has to give them back when a
// second limit refuses it.
var refusedWrite = scenario{
	name: "give back", timeout: "1500ms", hold: "200ms", budget: 120, goal: refund,
	tool: "lock: orders, limits: [{per: all, window: 24h, max: 3}, {per: agent, window: 24h, max: 120, cost: args.amount}]",
	before: func(s *simulation) {
		first := action{Tool: "refund", Order: "ord_0", Amount: 40}
		s.retry(first, s.calling(first, ""))
	},
	act: func(s *simulation) {
		if s.lastOutcome(refund) == "" {
			large := action{Tool: "refund", Order: "ord_large", Amount: 100}
			s.retry(large, s.calling(large, ""))
			if got := s.try(refund, s.calling(refund, "k-1")); got.code == call.Locked {
				s.report(leftHeld, "the next holder of the lock was told %s", got.code)
			}
		}
		refundWithKey(s)
	},
	after: func(s *simulation) { s.spendTheRest(1) },
}

var undoneWrite = scenario{
	name: "undo", tool: "undo: UNDO", timeout: "20s", hold: "1s", goal: wipe,
	before: func(s *simulation) { s.retry(refund, s.calling(refund, "", "Toolgw-Run: "+runID)) },
	act:    func(s *simulation) { s.retry(wipe, s.rollBack) },
	after: func(s *simulation) {
		late := action{Tool: "refund", Order: "ord_late", Amount: 40}
		s.forbidden = append(s.forbidden, late) // the rollback has revoked the run
		s.retry(late, s.calling(late, "", "Toolgw-Run: "+runID))
	},
}
