package console

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// listRevocations takes a party to fill its form with. The list is in every frame.
func listRevocations(v *visit) error {
	party := admin.RevokeRequest{Kind: v.r.Form.Get("kind"), Name: v.r.Form.Get("name")}
	return show(v, "revocations", frame{Title: "Revocations", Section: "revocations"}, party)
}

// changeAccess takes the party from the form or from its URL, where a name keeps
// the control characters that a form would alter.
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
		return v.done("/revocations", fmt.Sprintf("%s %.200s.", did, changed.ID))
	}
}
