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

// resolve goes on past an action that cannot be resolved, but not past a failure
// that the rest would meet too.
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
			problem = v.server.Explain(err)
		}
		page.Left = append(page.Left, unresolved{id, problem.Detail})
	}
	if page.Left != nil {
		render(v, problem.Status, "unresolved", v.sign(frame{Title: "Not resolved", Section: "unknown"}), page)
		return nil
	}
	return v.done("/unknown", "Resolved "+plural(page.Resolved, "action")+" as "+words(string(request.Outcome))+".")
}
