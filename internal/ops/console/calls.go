package console

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

const pageSize = 50

type callsPage struct {
	admin.Page[admin.CallDetail]
	// Search is what the operator typed, and Value is the part of it that is no filter.
	Search, Value string
	// Others are searches to try instead, if this one has found nothing.
	Others []string
}

func listCalls(v *visit) error {
	page := callsPage{Search: strings.TrimSpace(v.r.Form.Get("q"))}
	f := frame{Title: "Calls", Section: "calls"}
	query, err := parseSearch(page.Search)
	if err == nil {
		page.Value, page.Others = query.Get(valueParameter), otherReadings(page.Search, query)
		if len(query) == 1 && v.openCall(page.Value) {
			return nil
		}
		query.Set("cursor", v.r.Form.Get("cursor"))
		query.Set("limit", strconv.Itoa(pageSize))
		page.Page, err = list[admin.CallDetail](v, "/v1/calls", query)
	}
	if err != nil {
		return failSearch(v, "calls", f, page.Search, err)
	}
	f.Live = query.Get("cursor") == ""
	return show(v, "calls", f, page)
}

// openCall leads to the page of the call with an id, and reports whether there is one.
func (v *visit) openCall(id string) bool {
	if !strings.HasPrefix(id, "call_") {
		return false
	}
	path := "/calls/" + url.PathEscape(id)
	if _, err := admin.Get[admin.CallDetail](v.ctx(), v.client, "/v1"+path); err != nil {
		return false // the search for it as a value meets the same error, unless that is "not found"
	}
	v.redirect(path)
	return true
}

func showCall(v *visit) error {
	detail, err := find[admin.CallDetail](v, "/v1/calls/")
	if err != nil {
		return err
	}
	return show(v, "call", frame{Title: "Call " + detail.ID, Section: "calls"}, explainCall(detail))
}

func showPolicy(v *visit) error {
	policy, err := find[admin.Policy](v, "/v1/policies/")
	if err != nil {
		return err
	}
	return show(v, "policy", frame{Title: "Policy " + policy.ID, Section: "calls"}, policy)
}
