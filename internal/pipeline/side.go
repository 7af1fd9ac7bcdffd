package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
)

// self is the caller of verify and undo. No credential can name its issuer.
var self = call.Caller{Issuer: "toolgw:self", Agent: "toolgw", Self: true}

// fillSide fills in a side call about c. A value stays one value, whatever it holds.
func (p *Pipeline) fillSide(s *config.SideCall, c *call.Call, tool *config.Tool, owner string, v *expr.Variables) (*call.Side, error) {
	side := &call.Side{Upstream: c.Upstream, Of: tool.Name, Method: s.Method, Tool: s.Tool, Header: http.Header{}, Owner: owner}
	for _, name := range tool.Dedupe.Headers { // such as a tenant's, without which it is about something else
		if values := c.Header[name]; values != nil {
			side.Header[name] = values
		}
	}
	var err error
	if s.Args != nil {
		if side.Body, err = s.Args.Fill(v); err != nil {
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

// escapeInTarget refuses a value that an upstream could take for none, since
// /refunds/ and /refunds?id= may mean them all.
func escapeInTarget(before, value string) (string, error) {
	escaped, empty := url.QueryEscape(value), strings.TrimSpace(value) == ""
	if !strings.Contains(before, "?") {
		escaped = url.PathEscape(value)
		segment, err := route.Split(escaped) // fillSide judges the whole path
		empty = err == nil && segment.Loose().Equal(route.Path{})
	}
	if empty {
		return "", errors.New("a value for the path or the query is empty")
	}
	return escaped, nil
}

// errand is a side call and why it is made.
type errand struct {
	kind call.SideKind
	side *call.Side
	// about is the id of the call or action that it concerns, and run that one's run.
	about, run string
	// as is the call on whose behalf it is made, if it is not made as the gateway.
	as   *call.Call
	lock string
}

// sendSide sends a side call by the same steps as an agent's, less those that ask
// whether it may be sent. An undo is an action of its own.
func (p *Pipeline) sendSide(ctx context.Context, e errand) (answer call.Answer, callID string) {
	s := e.side
	c := &call.Call{
		ID: call.NewID("call"), Time: time.Now(), Caller: self, Run: e.run, Upstream: s.Upstream, Tool: s.Tool, Effect: call.Read,
		Method: s.Method, Path: s.Path, Query: s.Query, Header: http.Header{}, Body: call.Body{Bytes: s.Body, Args: s.Body}, Lock: e.lock,
	}
	if e.as != nil {
		c.Caller, c.Credential, c.Header = e.as.Caller, e.as.Credential, forWatching(e.as.Header)
	}
	for name, values := range s.Header {
		c.Header[name] = values
	}
	if c.Header.Set("Accept", "application/json, */*;q=0.5"); s.Body != nil {
		c.Header.Set("Content-Type", "application/json")
	}
	if e.kind == call.Undo {
		c.Effect, c.Key = call.Write, e.about
	} else {
		c.Header.Set("Cache-Control", "no-cache") // a cached answer may be older than the action
	}
	f := &flight{Pipeline: p, call: c, errand: &e, unwatch: func() {}}
	defer f.release()

	upstream := p.Config.Upstream(s.Upstream)
	if upstream == nil {
		return f.finish(ctx, call.Answer{Problem: call.Refusef(call.NotFound, "The config no longer has the upstream %s.", s.Upstream)}), c.ID
	}
	f.tool = upstream.ForSide(s.Of, p.Config.Audit.Retention)
	if problem := refuseMask(c); problem != nil { // an undo may have been filled in from a masked answer
		return f.finish(ctx, call.Answer{Problem: problem}), c.ID
	}
	f.target = p.SideTarget(p, c, f.tool, s.Owner)
	return f.carryOut(ctx), c.ID
}

// SendUndo sends the undo of an action in a run, at most once.
func (p *Pipeline) SendUndo(ctx context.Context, undo journal.Undo, action, run string) (_ call.Answer, callID string) {
	return p.sendSide(ctx, errand{kind: call.Undo, side: undo.Call, about: action, run: run, lock: undo.Lock})
}

// forWatching returns the agent's headers less those that describe its own request.
func forWatching(h http.Header) http.Header {
	kept := http.Header{}
	for name, values := range h {
		if !strings.HasPrefix(name, "Content-") && !strings.HasPrefix(name, "If-") && !strings.HasPrefix(name, "Accept") &&
			!strings.HasSuffix(name, "Idempotency-Key") && name != "Range" {
			kept[name] = values
		}
	}
	return kept
}

// Explain says in a few words why a side call did not succeed.
func Explain(answer call.Answer) string {
	if answer.Problem != nil {
		return fmt.Sprintf("%s (%s)", strings.ToLower(answer.Problem.Title()), answer.Problem.Code)
	}
	if status := answer.Response.Status; status != http.StatusOK {
		return fmt.Sprintf("the tool answered %d %s", status, http.StatusText(status))
	}
	return cmp.Or(map[call.Outcome]string{call.NotRun: "the tool asked for more input"}[answer.Outcome], "the tool answered with an error")
}
