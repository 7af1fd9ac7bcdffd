package console

import (
	"net/url"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

func listDeliveries(v *visit) error {
	cursor := v.r.Form.Get("cursor")
	page, err := list[admin.Delivery](v, "/v1/deliveries", url.Values{"cursor": {cursor}})
	if err != nil {
		return err
	}
	return show(v, "deliveries", frame{Title: "Queued", Section: "queued", Live: cursor == ""}, page)
}

func cancelDelivery(v *visit) error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	path := "/v1/calls/" + url.PathEscape(v.r.PathValue("id")) + "/cancel"
	d, err := admin.Post[admin.Delivery](v.ctx(), v.client, path, admin.CancelRequest{Reason: reason})
	if err != nil {
		return err
	}
	if d.Outcome != call.NotRun {
		v.warn("It was sent once, and may have run. Look at the tool, and resolve " + d.SentBy + ".")
	}
	return v.done("/queued", "Cancelled. The gateway will not send it.")
}
