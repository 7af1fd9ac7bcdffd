package console

import (
	"net/url"
	"slices"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// doubtfulSpans are the times that the page can cover. It reads every call in that time, so
// the first is short.
var doubtfulSpans = []span{{ID: "24h", Label: "24 hours"}, {ID: "7d", Label: "7 days"}}

type doubtfulPage struct {
	admin.Summary[admin.Observed]
	Span  span
	Spans []span
}

func listDoubtful(v *visit) (err error) {
	chosen := slices.IndexFunc(doubtfulSpans, func(s span) bool { return s.ID == v.r.Form.Get("last") })
	page := doubtfulPage{Span: doubtfulSpans[max(chosen, 0)], Spans: doubtfulSpans}
	if page.Summary, err = admin.Get[admin.Summary[admin.Observed]](v.ctx(), v.client, "/v1/observed?since="+url.QueryEscape(page.Span.ID)); err != nil {
		return err
	}
	page.Items = slices.DeleteFunc(page.Items, func(o admin.Observed) bool { return o.Doubtful == nil })
	return show(v, "doubtful", frame{Title: "Doubtful stops", Section: "doubtful"}, page)
}
