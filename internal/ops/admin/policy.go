package admin

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/authz"
)

// Policy is the text of one version of the policy.
type Policy struct {
	ID      string `json:"id"`
	Current bool   `json:"current"`
	Text    string `json:"text"`
}

func (s *Server) showPolicy(c echo.Context) error {
	current := s.Config.Policy
	policy := Policy{ID: c.Param("version")}
	if policy.ID == "current" || policy.ID == current.Version {
		policy = Policy{ID: current.Version, Current: true, Text: current.Text}
	} else {
		var err error
		if policy.Text, err = authz.FindPolicy(c.Request().Context(), s.Store, s.Keys, policy.ID); err != nil {
			return err
		}
	}
	if policy.Text == "" {
		return refusef(http.StatusNotFound, "no policy has the version %q; a call's record gives it as policy_version", policy.ID)
	}
	return reply(c, http.StatusOK, policy)
}
