package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// catalogTime is how long a server's word on its tools is believed, and
	// catalogRetry how long it is left alone after it failed to give one.
	catalogTime  = 30 * time.Second
	catalogRetry = 2 * time.Second
)

// catalog is what a server tells one caller of its tools. It is never changed.
type catalog struct {
	tools map[string]definition
	until time.Time
	// err is set if the server did not answer, and tools is then what it said before.
	err error
}

type definition struct {
	effect call.Effect
	// changed is set if it differs from the one that is pinned.
	changed bool
}

func effectOf(tool protocol.Object) call.Effect {
	switch hints := tool.Object("annotations"); {
	case hints.Bool("readOnlyHint"):
		return call.Read
	case hints.Bool("idempotentHint"):
		return call.Idempotent
	default:
		return call.Write
	}
}

func (x *exchange) catalogKey() string { return "catalog " + serverOf(x.upstream) + x.owner }

// catalog asks the server if need be, and with pinning always: a definition can
// change at any moment. Unless mayAsk is set, it makes do with what the server last said.
// asked is how the question failed, if it did.
func (x *exchange) catalog(mayAsk bool) (_ *catalog, asked call.Result) {
	key := x.catalogKey()
	old, _ := x.catalogs.Get(key)
	if old != nil && time.Now().Before(old.until) && (!x.upstream.MCP.Pin || old.err != nil) {
		return old, asked
	}
	if !mayAsk {
		return cmp.Or(old, &catalog{}), asked
	}
	clock := upstream.StartClock(x.ctx, time.Now().Add(x.tool.Timeout))
	defer clock.Stop()
	ctx := clock.Context()
	endpoint := x.Endpoints.For(x.upstream.URL)
	grant, problem := endpoint.Authorize(ctx, x.call)
	err := errors.New("the gateway has no credential for the server")
	if problem == nil {
		p := x.peer(endpoint, grant)
		var fresh *catalog
		if fresh, err = shared(ctx, &x.fetching, key+x.session.id, p.openingTime(), func(ctx context.Context) (*catalog, error) { return x.fetchCatalog(ctx, p) }); err == nil {
			x.catalogs.Add(key, fresh)
			return fresh, asked
		}
		if !errors.Is(err, errRefused) {
			asked = clock.Failure(err)
		}
	}
	// An old hint that a tool is harmless could let a write be repeated.
	failed := &catalog{tools: map[string]definition{}, until: time.Now().Add(catalogRetry), err: err}
	if old != nil {
		for name, d := range old.tools {
			if errors.Is(err, errRefused) {
				d.effect = call.Write
			}
			failed.tools[name] = d
		}
	}
	if x.ctx.Err() == nil && !errors.Is(err, errRefused) {
		x.catalogs.Add(key, failed)
	}
	return failed, asked
}

func (x *exchange) fetchCatalog(ctx context.Context, p peer) (*catalog, error) {
	tools, refusal, err := allTools(statelessParams(x.message), p.limit, func(request *protocol.Message) (*reply, error) {
		r, _, err := x.post(ctx, p.forOwn(request), request, false, listener{})
		return r, err
	})
	if refusal != nil && refusal.status/100 == 5 {
		return nil, fmt.Errorf("the server answered %d when asked for its tools", refusal.status)
	}
	if err != nil {
		return nil, err
	}
	return x.newCatalog(ctx, tools)
}

func (x *exchange) newCatalog(ctx context.Context, tools []jsontext.Value) (*catalog, error) {
	var changed map[string]bool
	if x.upstream.MCP.Pin {
		var err error
		if changed, err = x.Pins.Check(ctx, x.upstream.Name, tools); err != nil {
			return nil, err
		}
	}
	c := &catalog{tools: make(map[string]definition, len(tools)), until: time.Now().Add(catalogTime)}
	for _, raw := range tools {
		tool, _ := protocol.ParseObject(raw)
		name, effect := tool.Text("name"), effectOf(tool)
		if _, twice := c.tools[name]; twice {
			effect = call.Write
		}
		c.tools[name] = definition{effect: effect, changed: changed[name]}
	}
	return c, nil
}

// checkPinned refuses a tool that is not known to be as it was pinned. While the
// server is down, what it last said stands, so that replays and fallbacks work.
func (c *catalog) checkPinned(u *config.Upstream, name string) *call.Problem {
	d, listed := c.tools[name]
	switch {
	case d.changed:
		return call.Refusef(call.ToolChanged, "This call was not sent, because the definition of %s has changed since it was pinned. "+
			"Ask an operator to look at the change and accept it.", name)
	case !listed && c.err != nil && !errors.Is(c.err, errRefused):
		return call.CannotAsk(u.Name+" about its tools, which are pinned", c.err)
	case errors.Is(c.err, errRefused):
		// Most often the session has expired, and this status has the client renew it.
		return call.Refusef(call.NotFound, "This call was not sent, because %s would not list its pinned tools in this session. Initialize a new one.", u.Name)
	case !listed:
		return call.Refusef(call.ToolChanged, "This call was not sent, because %s does not list the tool %s, so it cannot be checked against its pin.", u.Name, name)
	default:
		return nil
	}
}
