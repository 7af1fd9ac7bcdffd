package console

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

type approvalsPage struct {
	admin.Page[approval.Request]
	State string
	// Explained are the states on the page that need a word of explanation.
	Explained []string
}

func listApprovals(v *visit) error {
	state := cmp.Or(v.r.Form.Get("state"), string(approval.Pending))
	requests, err := list[approval.Request](v, "/v1/approvals", url.Values{"state": {state}, "cursor": {v.r.Form.Get("cursor")}})
	if err != nil {
		return err
	}
	page := approvalsPage{Page: requests, State: state}
	for _, r := range requests.Items {
		if state := string(r.State); meaning(state) != "" && !slices.Contains(page.Explained, state) {
			page.Explained = append(page.Explained, state)
		}
	}
	return show(v, "approvals", frame{Title: "Approvals", Section: "approvals", Live: true}, page)
}

type approvalPage struct {
	admin.ApprovalDetail
	// Path is all of the path, of which the request may have only the start.
	Path string
	// Changes compares the watched object with that of the successor, or else with what an operator saw
	// for an earlier request. Changed is false if the two differ only in parts that are not shown.
	Changes []passage
	Changed bool
	// LongChanges is set if the changes take more than a block or two.
	LongChanges bool
}

func (p *approvalPage) compare(before, after jsontext.Value) {
	p.Changes, p.LongChanges = diff(pretty(before), pretty(after)), len(before)+len(after) > 2*blockSize
	p.Changed = slices.ContainsFunc(p.Changes, func(p passage) bool { return p.Fragments != nil })
}

func showApproval(v *visit) error {
	detail, err := find[admin.ApprovalDetail](v, "/v1/approvals/")
	if err != nil {
		return err
	}
	page := approvalPage{ApprovalDetail: detail}
	page.Path = cmp.Or(detail.WholePath, detail.Path)
	switch {
	case detail.Successor != "":
		// The page is of use without the successor, which may have expired.
		if next, err := admin.Get[admin.ApprovalDetail](v.ctx(), v.client, "/v1/approvals/"+url.PathEscape(detail.Successor)); err == nil {
			page.compare(detail.Watched, next.Watched)
		}
	case len(detail.WatchedBefore) > 0:
		page.compare(detail.WatchedBefore, detail.Watched)
	}
	return show(v, "approval", frame{Title: "Approval " + detail.ID, Section: "approvals"}, page)
}

// decide returns the handler that approves or denies. To deny an approved request withdraws its approval.
func decide(verb string) func(*visit) error {
	return func(v *visit) error {
		reason, err := v.reason()
		if err != nil {
			return err
		}
		path := "/v1/approvals/" + url.PathEscape(v.r.PathValue("id")) + "/" + verb
		request, err := admin.Post[approval.Request](v.ctx(), v.client, path, admin.DecideRequest{Reason: reason})
		if err != nil {
			return err
		}
		if request.Revoked != "" && request.State != approval.Denied {
			v.warn("A revocation (" + request.Revoked + ") stops this call until it is restored.")
		}
		return v.done("/approvals", describeDecision(request))
	}
}

// describeDecision says where the last decision has left a request.
func describeDecision(r approval.Request) string {
	switch {
	case r.State == approval.Pending:
		return "Your approval is recorded. The call is not sent yet: it needs " + r.StillNeeded + "."
	case r.State == approval.Approved && r.Send && r.Revoked == "":
		return "Approved. The gateway sends the call now."
	case r.State == approval.Approved:
		return "Approved. The agent can have this call sent once, if it asks before the approval expires."
	case slices.ContainsFunc(r.Decisions, func(d approval.Decision) bool { return d.Kind == approval.Withdrawal }):
		return "The approval is withdrawn. If the agent asks again, it is refused and told your reason."
	default:
		return "Denied. If the agent asks again, it is told your reason."
	}
}
