package crash

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/test/rig"
)

// nextRefund is the write that follows refund in its run.
var nextRefund = action{Tool: "refund", Order: "ord_2", Amount: 40}

// queuedWrite has a tool that says to wait until the first write is queued. The tool is back for the second, which
// has to go behind the first all the same.
var queuedWrite = scenario{
	name: "queue", tool: "queue: {for: 1h}, retries: 0", timeout: "20s", hold: "1s", delivers: true, startsAway: true, goal: nextRefund,
	act: func(s *simulation) {
		s.holdDeliveries()
		for _, a := range []action{refund, nextRefund} {
			if !slices.Contains(s.promised, a) {
				if s.retry(a, s.inRun(a)).code != call.Queued && s.lastOutcome(a) != call.Done {
					break // An agent does not go on while it cannot tell what has become of a write.
				}
				s.promised = append(s.promised, a)
			}
			s.away.Store(false)
		}
		s.awaitDeliveries()
	},
}

// sentApproval has an agent that is gone by the time that the operator decides.
var sentApproval = scenario{
	name: "sent approval", tool: "approval: {send: true}", timeout: "20s", hold: "0s", needsApproval: true, delivers: true, goal: refund,
	act: func(s *simulation) {
		s.holdDeliveries()
		if len(s.promised) == 0 {
			rig.Equal(s.t, "the answer before the decision", s.retry(refund, s.inRun(refund)).code, call.ApprovalPending)
			rig.Until(s.t, "the approval is given", func() bool {
				s.approve(refund)
				return len(list[approval.Request](s, "/v1/approvals", nil)) == 0
			})
			s.promised = append(s.promised, refund)
		}
		s.awaitDeliveries()
	},
	after: (*simulation).checkCaseFile,
}

func (s *simulation) inRun(a action) attempt {
	return s.calling(a, "", "Toolgw-Run: "+runID, "Toolgw-Reason: "+agentReason)
}

// whenBack returns the URL of a front for a tool. While the tool is away, the front answers its writes with 429.
func (s *simulation) whenBack(tool string) string {
	to, err := url.Parse(tool)
	s.must(err)
	pass := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: to.Scheme, Host: to.Host})
	return rig.NewTool(s.t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if s.away.Load() && strings.Contains(entry.Body, `"order"`) {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		pass.ServeHTTP(w, r)
	}).URL + to.Path
}

// holdDeliveries keeps the gateways from noticing deliveries, so that an agent's points and a delivery's do not mix.
func (s *simulation) holdDeliveries() { s.must(os.WriteFile(s.holdFile, nil, 0o600)) }

// awaitDeliveries lets the gateways send until nothing is left, or the rest waits for an operator. Only when the
// promises are checked does the agent ask for its results, because its calls could make up for a lost delivery.
func (s *simulation) awaitDeliveries() {
	s.must(os.Remove(s.holdFile))
	var open []admin.Delivery
	rig.Until(s.t, "the deliveries have ended or wait for an operator", func() bool {
		// A delivery is no longer listed once it has ended, which is before its last points.
		closed := s.director.isPast("after close", len(s.promised))
		s.try(action{}, func(*rig.Gateway) answer { return answer{} }) // This replaces a gateway that has halted.
		if !closed {
			return false
		}
		s.director.follow(nil)
		open = list[admin.Delivery](s, "/v1/deliveries", nil)
		return len(open) == 0 || open[0].State == delivery.Unknown && len(s.open(call.Unknown)) > 0
	})
	s.checkPromises(open)
	for _, a := range s.promised {
		s.retry(a, s.inRun(a))
	}
}

// checkPromises checks that the promised writes have arrived in their order. The first one that has not must be
// listed as unknown, or wait behind one that is.
func (s *simulation) checkPromises(open []admin.Delivery) {
	// The list is read first, because an action leaves it only when it is in the ledger.
	unknown, ledger := s.open(call.Unknown), s.ledger()
	for i, a := range s.promised {
		listed := slices.ContainsFunc(unknown, func(r audit.Record) bool { return recorded(r) == a })
		waits := i > 0 && slices.ContainsFunc(open, func(d admin.Delivery) bool { return d.Waits() && strings.Contains(d.Summary, a.Order) })
		switch at := slices.IndexFunc(ledger, func(e effect) bool { return e.action == a }); {
		case at < 0 && !listed && !waits:
			s.report(lost, "%v", a)
		case at >= 0 && i > 0 && len(effectsOf(s.promised[i-1], ledger[:at])) == 0:
			s.report(overtaken, "%v ran before %v", a, s.promised[i-1])
		}
	}
}
