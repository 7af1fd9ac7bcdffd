package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// RevokeRequest names what to revoke or to restore, such as the kind "agent" and the name "bot".
type RevokeRequest struct {
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// RestoreRequest names the revocation to end. If Time is set, it must be that revocation's, so
// that a newer revocation of the same name stays in force.
type RestoreRequest struct {
	RevokeRequest
	Time time.Time `json:"time,omitzero"`
}

// Revocation is a revocation that is in force. Its ID is its kind and name, such as "agent bot".
type Revocation struct {
	ID string `json:"id"`
	authz.Revocation
	// Warning is set in the answer to a revoke or a restore that may not do what the operator meant.
	Warning string `json:"warning,omitempty"`
}

func withID(r authz.Revocation) Revocation {
	return Revocation{ID: strings.TrimSpace(r.Kind + " " + r.Name), Revocation: r}
}

// accessHandler takes access away and gives it back: it revokes and restores.
type accessHandler struct {
	revocations *authz.Revocations
	journal     *journal.Journal
	config      *config.Config
	recorder    recorder
	// searches limits how often a revoked name is looked for in the audit log.
	searches *rate.Limiter
}

func (h accessHandler) listRevocations(c echo.Context) error {
	all, err := h.revocations.List(c.Request().Context())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, Page[Revocation]{Items: h.allShown(all)})
}

// trimmed returns the request without the white space that comes along when a name is pasted.
func (r RevokeRequest) trimmed() RevokeRequest {
	r.Kind, r.Name = call.TrimName(r.Kind), call.TrimName(r.Name)
	if upstream, tool, ok := strings.Cut(r.Name, "."); ok && r.Kind == "tool" {
		r.Name = call.TrimName(upstream) + "." + call.TrimName(tool)
	}
	return r
}

func (h accessHandler) readRevocation(c echo.Context, command string, request RevokeRequest) (Revocation, operation, error) {
	r := withID(authz.Revocation{Kind: request.Kind, Name: request.Name, Time: time.Now().UTC()})
	op := h.recorder.operation(c, command, r.ID, request.Reason)
	r.Operator, r.Reason = op.operator, op.reason
	// The operator has pasted a whole JWT in place of its id. Accepting it would revoke nothing,
	// and would show the token to everyone who lists the revocations.
	if r.Kind == "token" && strings.HasPrefix(r.Name, "eyJ") && strings.Count(r.Name, ".") == 2 {
		return r, op, refusef(http.StatusBadRequest, "give the token's id, not the token: its jti claim, which the record of each of its calls has")
	}
	if err := r.Validate(); err != nil {
		return r, op, refusef(http.StatusBadRequest, "%v", err)
	}
	return r, op, nil
}

func (h accessHandler) revoke(c echo.Context) error {
	request, err := decode[RevokeRequest](c)
	if err != nil {
		return err
	}
	request = request.trimmed()
	if request.Kind == "run" {
		if request.Name, err = revocableRun(c.Request().Context(), h.journal, h.recorder.redactor, request.Name); err != nil {
			return err
		}
	}
	r, op, err := h.readRevocation(c, "revoke", request)
	if err != nil {
		return err
	}
	if err := h.checkConfigured(r.Revocation); err != nil {
		return op.refuse(c.Request().Context(), err)
	}
	if err := op.do(c.Request().Context(), func(ctx context.Context) error { return h.revocations.Revoke(ctx, r.Revocation) }); err != nil {
		return err
	}
	r.Warning = h.neverCalled(c.Request().Context(), r)
	return reply(c, http.StatusOK, h.shown(r))
}

// checkConfigured refuses to revoke an upstream or a tool that the config does not have. The
// name is probably misspelled, and the operator would believe that the real one had been stopped.
func (h accessHandler) checkConfigured(r authz.Revocation) error {
	if r.Kind != "upstream" && r.Kind != "tool" {
		return nil
	}
	if r.Kind == "tool" && call.IsOtherHost(r.Name) && h.config.GuardsOthers() {
		return nil // nothing shows where the host ends and the tool begins, so neverCalled checks the spelling
	}
	name, tool := r.Name, ""
	if r.Kind == "tool" {
		name, tool, _ = strings.Cut(r.Name, ".")
	}
	u := h.config.Upstream(name)
	if u == nil && h.config.GuardsOthers() {
		return refusef(http.StatusNotFound, "the config has no upstream %q, so nothing was revoked; "+
			"another host is named as in its calls, such as https://api.example.com", name)
	}
	if u == nil {
		return refusef(http.StatusNotFound, "the config has no upstream %q, so nothing was revoked", name)
	}
	// An MCP server may have tools that the config does not list.
	if tool != "" && u.MCP == nil && u.Listed(tool) == nil {
		return refusef(http.StatusNotFound, "upstream %s lists no tool %q, so nothing was revoked", name, tool)
	}
	return nil
}

func (h accessHandler) restore(c echo.Context) error {
	request, err := decode[RestoreRequest](c)
	if err != nil {
		return err
	}
	// Without the list, the restore only has less to say. A name that is in it is taken as it is,
	// because a store may hold one with white space.
	inForce, _ := h.revocations.List(c.Request().Context())
	if !slices.ContainsFunc(inForce, func(r authz.Revocation) bool { return r.Kind == request.Kind && r.Name == request.Name }) {
		request.RevokeRequest = request.trimmed()
	}
	request.Name = h.revokedByHandle(inForce, request.RevokeRequest)
	r, op, err := h.readRevocation(c, "restore", request.RevokeRequest)
	if err != nil {
		return err
	}
	err = op.do(c.Request().Context(), func(ctx context.Context) error {
		found, err := h.revocations.Restore(ctx, r.Kind, r.Name, request.Time)
		switch {
		case errors.Is(err, authz.ErrRevokedAgain):
			return refusef(http.StatusConflict, "%s was not restored, because %v; read the new revocation first", h.shown(r).ID, err)
		case err == nil && !found && r.Kind == "all":
			return refusef(http.StatusNotFound, "the kill switch is off already, so nothing was changed")
		case err == nil && !found:
			return refusef(http.StatusNotFound, "%s is not revoked, so nothing was changed", r.ID)
		}
		return err
	})
	if err != nil {
		return err
	}
	r = h.shown(r)
	r.Warning = stillRevoked(h.allShown(inForce), r)
	return reply(c, http.StatusOK, r)
}
