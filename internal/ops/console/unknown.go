package console

import (
	"net/http"
	"net/url"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

type unknownPage struct {
	admin.Page[audit.Record]
	// All ticks every action on the page.
	All    bool
	Cursor string
}

func listUnknown(v *visit) error {
	cursor := v.r.Form.Get("cursor")
	actions, err := list[audit.Record](v, "/v1/calls", url.Values{"outcome": {string(call.Unknown)}, "cursor": {cursor}})
	if err != nil {
		return err
	}
	return show(v, "unknown", frame{Title: "Unknown outcomes", Section: "unknown"}, unknownPage{actions, v.r.Form.Has("all"), cursor})
}

type unresolvedPage struct {
	Resolved int
	Left     []unresolved
}

type unresolved struct{ ID, Why string }

// resolve resolves the actions that the operator ticked. If one of them cannot be resolved (409)
// or found (404), it goes on with the next. After any other error, such as a missing permission,
// it tries no more, because the rest would fail in the same way.
func resolve(v *visit) error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	form := v.r.PostForm
	if len(form["id"]) == 0 {
		return refusef(http.StatusBadRequest, "nothing was changed, because no action was ticked")
	}
	request := admin.ResolveRequest{Outcome: call.Outcome(form.Get("outcome")), Force: form.Has("force"), Reason: reason}
	var (
		page    unresolvedPage
		problem = &admin.Error{Status: http.StatusConflict}
	)
	for _, id := range form["id"] {
		if problem.Status == http.StatusConflict || problem.Status == http.StatusNotFound {
			_, err := admin.Post[admin.Resolution](v.ctx(), v.client, "/v1/calls/"+url.PathEscape(id)+"/resolve", request)
			if err == nil {
				page.Resolved++
				continue
			}
			problem = admin.Explain(err, v.console.redactor)
		}
		page.Left = append(page.Left, unresolved{id, problem.Detail})
	}
	if page.Left != nil {
		render(v, problem.Status, "unresolved", v.withOperator(frame{Title: "Not resolved", Section: "unknown"}), page)
		return nil
	}
	return v.done("/unknown", "Resolved "+plural(page.Resolved, "action")+" as "+words(string(request.Outcome))+".")
}
