package pipeline

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
)

// aboutRequest returns a notice about a request. what completes the sentence "A call of AGENT to TOOL".
func aboutRequest(data notify.Data, t *approval.Ticket, what string) notify.Data {
	data.ID, data.ApprovalID, data.Rule, data.Command = t.ID, t.ID, t.Rule, "toolgw approvals show "+t.ID
	data.State, data.StillNeeded, data.Send = string(t.State), t.View().StillNeeded, t.Send && t.Open()
	switch {
	case !t.Open():
	case t.Send && t.State == approval.Approved:
		what += ", and the gateway sends it now"
	case t.Send:
		what += "; the gateway sends it as soon as it is approved"
	case t.NotSent != "":
		what += "; its agent has to send it again, because " + t.NotSent
	}
	data.Summary = summarize(data, what)
	return data
}

// announceRequest returns an Asking.With that queues approval.requested. about describes the call.
func announceRequest(n *notify.Notifier, about notify.Data) func(*approval.Ticket, approval.Content) []store.Write {
	return func(t *approval.Ticket, content approval.Content) []store.Write {
		what := "needs approval"
		if content.RolledBack != nil {
			what += ", after a rollback withdrew an equal request"
		}
		return n.Queue(notify.ApprovalRequested, "", aboutRequest(about, t, what))
	}
}

// AnnounceDecisions returns the function that queues approval.decided, once for each run that waits.
func AnnounceDecisions(n *notify.Notifier) approval.Announce {
	return func(t *approval.Ticket) (writes []store.Write) {
		d := t.Decisions[len(t.Decisions)-1]
		data := aboutRequest(notify.Data{
			CallID: t.CallID, Agent: t.Agent, User: t.User, Upstream: t.Upstream, Tool: t.Tool, Method: t.Method, Path: t.NoticePath,
			Decision: string(d.Kind), DecisionID: d.ID, Operator: d.Operator, Reason: d.Reason,
		}, t, describeDecision(t, d))
		for _, asker := range t.Askers {
			data.Run = asker.Run
			writes = append(writes, n.Queue(notify.ApprovalDecided, fmt.Sprint(d.ID, " ", t.State, " ", asker.Run), data)...)
		}
		return writes
	}
}

func describeDecision(t *approval.Ticket, d approval.Decision) string {
	switch {
	case d.Kind == approval.Denial:
		return "was denied by " + d.Operator
	case d.Kind == approval.Withdrawal:
		return "had its approval withdrawn by " + d.Operator
	case d.Kind == approval.Rollback:
		return "had its request withdrawn in a rollback by " + d.Operator
	case t.State == approval.Pending:
		return "was approved by " + d.Operator + ", and still needs " + t.View().StillNeeded
	default:
		return "was approved by " + d.Operator
	}
}
