package config

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
)

// Fill fills in a side call about c, which is a call to tool. Each value is escaped, so that it
// cannot add a path segment or a query field. owner becomes the result's Owner.
func (s *SideCall) Fill(c *call.Call, tool *Tool, owner string, v *expr.Variables) (*call.Side, error) {
	side := &call.Side{Upstream: c.Upstream, Of: tool.Name, Method: s.Method, Tool: s.Tool, Header: http.Header{}, Owner: owner}
	for _, name := range tool.Dedupe.Headers { // without a tenant header, for example, it would reach another object
		if values := c.Header[name]; values != nil {
			side.Header[name] = values
		}
	}
	var err error
	if s.Args != nil {
		side.Body, err = s.Args.Fill(v)
		if err != nil {
			return nil, err
		}
	}
	if s.Target == nil {
		side.Method, side.Path = "tools/call", "/"+url.PathEscape(s.Tool)
		return side, nil
	}
	target, err := s.Target.Fill(v, escapeInTarget)
	if err != nil {
		return nil, err
	}
	side.Path, side.Query, _ = strings.Cut(target, "?")
	_, err = route.Split(side.Path)
	return side, err
}

// escapeInTarget escapes a value for a path or a query. It refuses an empty one, because
// an upstream may take /refunds/ or /refunds?id= to mean all refunds.
func escapeInTarget(before, value string) (string, error) {
	escaped, empty := url.QueryEscape(value), strings.TrimSpace(value) == ""
	if !strings.Contains(before, "?") {
		escaped = url.PathEscape(value)
		segment, err := route.Split(escaped) // Fill checks the whole path
		empty = err == nil && segment.Loose().Equal(route.Path{})
	}
	if empty {
		return "", errors.New("a value for the path or the query is empty")
	}
	return escaped, nil
}
