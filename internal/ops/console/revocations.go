package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

type revocationsPage struct {
	// Kind and Name fill in the form, as for the link "Revoke this agent".
	Kind, Name string
	// Kinds and Suggested are what the form offers for them.
	Kinds     []string
	Suggested []party
}

// party is something that can be revoked.
type party struct{ Kind, Name string }

// listRevocations need not fetch the revocations, because every frame has them.
func listRevocations(v *visit) error {
	page := revocationsPage{
		Kind: v.r.Form.Get("kind"), Name: v.r.Form.Get("name"), Kinds: []string{"agent", "user", "run", "token", "upstream", "tool"},
	}
	if v.r.Header.Get(refreshHeader) == "" {
		page.Suggested = v.knownParties()
	}
	return show(v, "revocations", frame{Title: "Revocations", Section: "revocations", Live: true}, page)
}

// revokedName returns what a revocation covers, as people know it. Its Name may be a run's handle.
func revokedName(r admin.Revocation) string {
	return strings.TrimSpace(strings.TrimPrefix(r.ID, r.Kind))
}

// knownParties returns the upstreams, and the names in the latest calls.
func (v *visit) knownParties() []party {
	known := map[party]bool{}
	for _, u := range v.console.upstreams {
		known[party{"upstream", u.Name}] = true
	}
	latest, _ := list[admin.CallDetail](v, "/v1/calls", url.Values{"limit": {"250"}}) // the form works without suggestions
	for _, r := range latest.Items {
		known[party{"agent", r.Agent}], known[party{"user", r.User}], known[party{"run", cmp.Or(r.RunHandle, r.Run)}] = true, true, true
		if r.Tool != "" {
			known[party{"tool", r.Upstream + "." + r.Tool}] = true
		}
	}
	maps.DeleteFunc(known, func(p party, _ bool) bool { return p.Name == "" })
	return slices.SortedFunc(maps.Keys(known), func(a, b party) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
}

// revokeRequest reads the kind and name from the form or from its URL. Browsers alter control
// characters in a form's fields, but keep them in a URL.
func (v *visit) revokeRequest() (admin.RevokeRequest, error) {
	reason, err := v.reason()
	return admin.RevokeRequest{Kind: v.r.Form.Get("kind"), Name: v.r.Form.Get("name"), Reason: reason}, err
}

func revoke(v *visit) error {
	request, err := v.revokeRequest()
	if err != nil {
		return err
	}
	revoked, err := admin.Post[admin.Revocation](v.ctx(), v.client, "/v1/revoke", request)
	if err != nil {
		return err
	}
	if revoked.Warning != "" {
		// The name may be misspelled, so nothing must look like success.
		v.warn(revoked.Warning)
		return v.done("/revocations", "")
	}
	if revoked.Kind == "all" {
		return v.done("/revocations", "You have turned the kill switch on.")
	}
	return v.done("/revocations", fmt.Sprintf("Revoked %.200s.", revoked.ID))
}

// restore ends the revocation that the page showed, which the form names by its time.
func restore(v *visit) error {
	revocation, err := v.revokeRequest()
	if err != nil {
		return err
	}
	request := admin.RestoreRequest{RevokeRequest: revocation}
	if made := v.r.Form.Get("time"); made != "" {
		if err := request.Time.UnmarshalText([]byte(made)); err != nil {
			return refusef(http.StatusBadRequest, "the request is not valid: %v", err)
		}
	}
	restored, err := admin.Post[admin.Revocation](v.ctx(), v.client, "/v1/restore", request)
	if err != nil {
		return err
	}
	v.warn(restored.Warning)
	if restored.Kind == "all" {
		return v.done("/revocations", "You have turned the kill switch off.")
	}
	return v.done("/revocations", fmt.Sprintf("Restored %.200s.", restored.ID))
}
