package console

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

type approvalsPage struct {
	admin.Page[approval.Request]
	State string
}

func listApprovals(v *visit) error {
	state := cmp.Or(v.r.Form.Get("state"), string(approval.Pending))
	requests, err := list[approval.Request](v, "/v1/approvals", url.Values{"state": {state}, "cursor": {v.r.Form.Get("cursor")}})
	if err != nil {
		return err
	}
	return show(v, "approvals", frame{Title: "Approvals", Section: "approvals", Live: true}, approvalsPage{requests, state})
}

type approvalPage struct {
	admin.ApprovalDetail
	// Changes compares the watched object with what an operator saw for an earlier request, if
	// there was one. Changed is false if the two differ only in parts that are not shown.
	Changes []change
	Changed bool
}

func showApproval(v *visit) error {
	detail, err := find[admin.ApprovalDetail](v, "/v1/approvals/")
	if err != nil {
		return err
	}
	page := approvalPage{ApprovalDetail: detail}
	if len(detail.WatchedBefore) > 0 {
		page.Changes = diff(pretty(detail.WatchedBefore), pretty(detail.Watched))
		page.Changed = slices.ContainsFunc(page.Changes, func(c change) bool { return c.Kind != "" })
	}
	return show(v, "approval", frame{Title: "Approval " + detail.ID, Section: "approvals"}, page)
}

func decide(verb, notice string) func(*visit) error {
	return func(v *visit) error {
		reason, err := v.reason()
		if err != nil {
			return err
		}
		path := "/v1/approvals/" + url.PathEscape(v.r.PathValue("id")) + "/" + verb
		if _, err := admin.Post[approval.Request](v.ctx(), v.client, path, admin.DecideRequest{Reason: reason}); err != nil {
			return err
		}
		return v.done("/approvals", notice)
	}
}
