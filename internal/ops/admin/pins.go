package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/pin"
)

// Pin is a tool's pinned definition. Its ID is UPSTREAM.TOOL.
type Pin struct {
	ID string `json:"id"`
	// State is "pinned", or "changed" while the tool waits for an operator.
	State string `json:"state"`
	pin.Pin
}

// AcceptRequest accepts a tool's changed definition. Digest names the definition that the
// operator has looked at, so that a later change is not accepted unseen.
type AcceptRequest struct {
	ID     string `json:"id"`
	Digest string `json:"digest"`
	Reason string `json:"reason,omitempty"`
}

func describePin(p pin.Pin) Pin {
	described := Pin{ID: p.Upstream + "." + p.Tool, State: "pinned", Pin: p}
	if p.Changed() {
		described.State = "changed"
	}
	return described
}

// pinsHandler shows the pinned definitions of MCP tools, and lets an operator accept a changed one.
type pinsHandler struct {
	pins      *pin.Pins
	upstreams []*config.Upstream
	recorder  recorder
}

// list returns the pins of one upstream on each page. The cursor is the last upstream's name.
func (h pinsHandler) list(c echo.Context) error {
	var names []string
	for _, u := range h.upstreams {
		if u.MCP != nil && u.Name > c.QueryParam("cursor") {
			names = append(names, u.Name)
		}
	}
	var page Page[Pin]
	if names == nil {
		return reply(c, http.StatusOK, page)
	}
	name := slices.Min(names)
	pins, err := h.pins.List(c.Request().Context(), name)
	if err != nil {
		return err
	}
	for _, p := range pins {
		page.Items = append(page.Items, describePin(p))
	}
	if len(names) > 1 {
		page.Next = name
	}
	return reply(c, http.StatusOK, page)
}

// show takes the id from the query and not the path, since a tool's name may hold any character.
func (h pinsHandler) show(c echo.Context) error {
	id := c.QueryParam("id")
	upstream, tool, _ := strings.Cut(id, ".")
	p, err := h.pins.Get(c.Request().Context(), upstream, tool)
	if err != nil {
		return pinError(id, err)
	}
	return reply(c, http.StatusOK, describePin(p))
}

func (h pinsHandler) accept(c echo.Context) error {
	request, err := decode[AcceptRequest](c)
	if err != nil {
		return err
	}
	upstream, tool, _ := strings.Cut(request.ID, ".")
	var accepted pin.Pin
	err = h.recorder.operation(c, "pins accept", request.ID+" "+request.Digest, request.Reason).do(c.Request().Context(), func(ctx context.Context) (err error) {
		accepted, err = h.pins.Accept(ctx, upstream, tool, request.Digest)
		return pinError(request.ID, err)
	})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, describePin(accepted))
}

func pinError(id string, err error) error {
	switch {
	case errors.Is(err, pin.ErrNotFound):
		return refusef(http.StatusNotFound, "%q is not a pinned UPSTREAM.TOOL; `toolgw pins list` lists those that are", id)
	case errors.Is(err, pin.ErrNotOffered):
		return refusef(http.StatusConflict, "nothing was accepted, because %v; look again with `toolgw pins show`", err)
	default:
		return err
	}
}
