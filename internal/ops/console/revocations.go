package console

import (
	"fmt"
	"strings"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// listRevocations fills in the form from the URL, as for the link "Revoke this agent". It need
// not fetch the revocations, because every frame has them.
func listRevocations(v *visit) error {
	party := admin.RevokeRequest{Kind: v.r.Form.Get("kind"), Name: v.r.Form.Get("name")}
	return show(v, "revocations", frame{Title: "Revocations", Section: "revocations"}, party)
}

// changeAccess returns the handler that revokes or restores. The kind and name may be in the form
// or in its URL. Browsers alter control characters in a form's fields, but keep them in a URL.
func changeAccess(path, did string) func(*visit) error {
	return func(v *visit) error {
		reason, err := v.reason()
		if err != nil {
			return err
		}
		request := admin.RevokeRequest{Kind: v.r.Form.Get("kind"), Name: v.r.Form.Get("name"), Reason: reason}
		changed, err := admin.Post[admin.Revocation](v.ctx(), v.client, path, request)
		if err != nil {
			return err
		}
		return v.done("/revocations", strings.TrimSpace(fmt.Sprintf("%s %.200s. %.400s", did, changed.ID, changed.Warning)))
	}
}
