package crash

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	bannedAgent = "banned"
	run         = "run-1"
)

var (
	refund = action{"refund", "ord_1", 40}
	wipe   = action{"wipe", "ord_1", 40}
	// banned is asked for by an agent that has been revoked.
	banned = action{"refund", "ord_banned", 1}
)

// scene is something that a gateway is halted in the middle of.
type scene struct {
	name string
	// tool holds the keys of the tool refund, where UNDO is the protocol's undo.
	tool          string
	timeout, hold string
	// cold begins on an empty audit log, so that the start of a chain has its points.
	// In other scenes a revocation comes first, and has to outlive the crash.
	cold          bool
	needsApproval bool
	budget        int
	// act pursues goal until it is done or unknown. Only act has points, and it is
	// played again as a retry. before and after may be nil.
	goal               action
	before, act, after func(*stage)
}

var plainWrite = scene{
	name: "write", timeout: "20s", hold: "1s", cold: true, goal: refund,
	act: func(s *stage) { s.insist(refund, s.calling(refund, "")) },
}

func refundWithKey(s *stage) { s.insist(refund, s.calling(refund, "k-1")) }

var approvedWrite = scene{
	name: "approval", tool: "approval: {}", timeout: "20s", hold: "0s", needsApproval: true, goal: refund,
	act: func(s *stage) {
		rig.Until(s.t, "the approval is given", func() bool {
			if s.insist(refund, s.calling(refund, "k-1")).code != call.ApprovalPending {
				return true
			}
			s.approve(refund)
			return false
		})
	},
	after: func(s *stage) {
		larger := action{"refund", refund.Order, 4000}
		s.forbidden = append(s.forbidden, larger)
		s.insist(larger, s.calling(larger, "k-2"))
		// The same content as a new action. It is no retry, so only the ledger judges it.
		s.calling(refund, "k-3")(s.gateway)
	},
}

// lockedWrite has a short time-out, since a dead gateway's lock lasts that long.
var lockedWrite = scene{
	name: "lock", tool: "lock: orders", timeout: "1500ms", hold: "1s", goal: refund, act: refundWithKey,
	after: func(s *stage) {
		rival := action{"refund", "ord_2", 40}
		if got := s.insist(rival, s.calling(rival, "", rig.As("rival"))); got.outcome == call.NotRun {
			s.blame(stuck, "the next holder of the lock was told %s", got.code)
		}
	},
}

// budgetedWrite has room for three refunds. A crash may cost one that was charged and
// never sent, and an unknown one keeps its charge until it is resolved.
var budgetedWrite = scene{
	name: "budget", tool: "limits: [{per: agent, window: 24h, max: 120, cost: args.amount}]", timeout: "20s", hold: "1s",
	budget: 120, goal: refund, act: refundWithKey,
	after: func(s *stage) {
		for i := range 3 {
			next := action{"refund", fmt.Sprint("ord_more_", i), 40}
			if got := s.insist(next, s.calling(next, "")); i == 0 && got.outcome != call.Done {
				s.blame(stuck, "a refund within the budget was told %s", got.code)
			}
		}
	},
}

var undoneWrite = scene{
	name: "undo", tool: "undo: UNDO", timeout: "20s", hold: "1s", goal: wipe,
	before: func(s *stage) { s.insist(refund, s.calling(refund, "", "Toolgw-Run: "+run)) },
	act:    func(s *stage) { s.insist(wipe, s.rollBack) },
	after: func(s *stage) {
		late := action{"refund", "ord_late", 40}
		s.forbidden = append(s.forbidden, late) // the rollback has revoked the run
		s.insist(late, s.calling(late, "", "Toolgw-Run: "+run))
	},
}
