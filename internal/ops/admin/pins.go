package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/mcp/pin"
)

// Pin is a tool's pinned definition. Its ID is UPSTREAM.TOOL.
type Pin struct {
	ID string `json:"id"`
	// State is "pinned", or "changed" while the tool waits for an operator.
	State string `json:"state"`
	pin.Pin
}

// AcceptRequest accepts the offered definition that has a digest.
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

// listPins gives a page for each upstream.
func (s *Server) listPins(c echo.Context) error {
	var names []string
	for _, u := range s.Config.Upstreams {
		if u.MCP != nil && u.Name > c.QueryParam("cursor") {
			names = append(names, u.Name)
		}
	}
	var page Page[Pin]
	if names == nil {
		return reply(c, http.StatusOK, page)
	}
	name := slices.Min(names)
	pins, err := s.Pins.List(c.Request().Context(), name)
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

// showPin takes the id from the query, since a tool's name may hold anything.
func (s *Server) showPin(c echo.Context) error {
	id := c.QueryParam("id")
	upstream, tool, _ := strings.Cut(id, ".")
	p, err := s.Pins.Get(c.Request().Context(), upstream, tool)
	if err != nil {
		return explainPin(id, err)
	}
	return reply(c, http.StatusOK, describePin(p))
}

func (s *Server) acceptPin(c echo.Context) error {
	request, err := decode[AcceptRequest](c)
	if err != nil {
		return err
	}
	upstream, tool, _ := strings.Cut(request.ID, ".")
	var accepted pin.Pin
	err = s.operation(c, "pins accept", request.ID+" "+request.Digest, request.Reason).do(c, func(ctx context.Context) (err error) {
		accepted, err = s.Pins.Accept(ctx, upstream, tool, request.Digest)
		return explainPin(request.ID, err)
	})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, describePin(accepted))
}

func explainPin(id string, err error) error {
	switch {
	case errors.Is(err, pin.ErrNotFound):
		return refusef(http.StatusNotFound, "%q is not a pinned UPSTREAM.TOOL; `toolgw pins list` lists those that are", id)
	case errors.Is(err, pin.ErrNotOffered):
		return refusef(http.StatusConflict, "nothing was accepted, because %v; look again with `toolgw pins show`", err)
	default:
		return err
	}
}
