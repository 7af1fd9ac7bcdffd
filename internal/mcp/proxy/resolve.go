package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/pin"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

// resolver completes a tools/call with what only the server can say: the tool's effect, its
// defaults, and whether its definition still matches its pin.
type resolver struct {
	catalogs  *catalogs
	pins      *pin.Pins
	endpoints *upstream.Endpoints
	client    upstreamClient
}

// needsCatalog reports whether a call of a tool needs the server's catalog. The catalog has the
// tool's effect, its pin, and the defaults of its arguments, by which equal writes are recognised. None
// is needed for a tool that the config denies anyway, nor if the upstream sets one effect for all its
// tools, which is how an operator keeps the gateway from asking.
func needsCatalog(tool *config.Tool) bool {
	u := tool.Upstream
	mayWrite := tool.Effect != call.Read && tool.Effect != call.Idempotent
	mayAsk := u.Unlisted.Effect == "" && u.Unlisted.EffectOf == nil
	return (mayWrite && mayAsk || u.MCP.Pin) && (tool != u.Unlisted || !u.DenyUnlisted)
}

// resolve sets the call's effect from the server's catalog, and checks the tool's pin. breaker and
// asked are as in pipeline.Resolver. ctx ends when the agent leaves.
func (r resolver) resolve(ctx context.Context, req request, breaker *call.Problem) (asked call.Result, _ *call.Problem) {
	u, name := req.upstream, req.message.Params.Text("name")
	known := r.catalogs.last(req)
	// A pinned tool is checked on every call, since its definition can change at any moment.
	current := time.Now().Before(known.expires) && (!u.MCP.Pin || known.err != nil)
	if !current && breaker == nil {
		known, asked = r.refresh(ctx, req, known)
	}
	definition, listed := known.tools[name]
	if listed {
		req.call.Effect, req.call.Defaults = definition.effect, definition.defaults
	}
	switch {
	case !u.MCP.Pin || u.Observe:
		return asked, nil
	case breaker != nil && !listed:
		return asked, breaker
	case req.tool.QueueFor > 0 && !listed && known.err != nil && !known.refused(): // its pin is checked when it is sent
		return asked, call.Refusef(call.UpstreamUnreachable, "This call was not sent, because %s did not list its tools, which are pinned.", u.Name)
	default:
		return asked, known.checkPinned(u, name)
	}
}

// refresh asks the server for a new catalog. If that fails, it returns one with the tools of the last.
func (r resolver) refresh(ctx context.Context, req request, last *catalog) (_ *catalog, asked call.Result) {
	fresh, asked, err := r.fetch(ctx, req)
	if err == nil {
		r.catalogs.keep(req, fresh)
		return fresh, asked
	}
	failed := last.afterFailure(err)
	// A failure is not cached if the agent left or the server refused this session, since the
	// caller's next call may well succeed.
	if ctx.Err() == nil && !failed.refused() {
		r.catalogs.keep(req, failed)
	}
	return failed, asked
}

// toolList is a server's answer to tools/list, which several calls may have waited for.
type toolList struct {
	tools []jsontext.Value
	// checking lets those calls share one check of the pins.
	checking client.Group[*catalog]
}

// fetch gets a new catalog within the tool's time-out. It gets an access token, lists the tools and
// checks the pins. These are three separate waits, because only a failure to list is the server's
// fault and goes in asked. A slow store must not open the server's breaker.
func (r resolver) fetch(ctx context.Context, req request) (_ *catalog, asked call.Result, _ error) {
	clock := upstream.StartClock(ctx, time.Now().Add(req.tool.Timeout))
	defer clock.Stop()
	ctx = clock.Context()
	endpoint := r.endpoints.For(req.upstream.URL)
	grant, problem := endpoint.Authorize(ctx, req.call)
	if problem != nil {
		return nil, asked, noGrantError{problem}
	}
	p := r.client.peer(&req, endpoint, grant)
	list, err := r.catalogs.fetching.Do(ctx, catalogKey(req)+req.session.id, p.HandshakeTime(), func(ctx context.Context) (*toolList, error) {
		return r.listTools(ctx, req, p)
	})
	if err != nil {
		return nil, askedResult(clock, err), err
	}
	fresh, err := list.checking.Do(ctx, "", p.HandshakeTime(), func(ctx context.Context) (*catalog, error) {
		return newCatalog(ctx, r.pins, req.upstream, list.tools)
	})
	return fresh, asked, err
}

func (r resolver) listTools(ctx context.Context, req request, p client.Peer) (*toolList, error) {
	tools, err := client.ListTools(client.StatelessParams(req.message), p.Limit, func(m *protocol.Message) (*client.Reply, error) {
		return r.client.post(ctx, &req, p.ForOwn(m), client.Request{Message: m})
	})
	if notListed, ok := errors.AsType[*client.NotListedError](err); ok && notListed.Reply.Status/100 == 5 {
		return nil, listStatusError(notListed.Reply.Status)
	}
	if err != nil {
		return nil, err
	}
	return &toolList{tools: tools}, nil
}

// noGrantError says that the server could not be asked, because the gateway has no token for it.
type noGrantError struct{ problem *call.Problem }

func (noGrantError) Error() string { return "the gateway has no credential for the server" }

// listStatusError is a server's 5xx status in answer to tools/list. It is a failure, not a refusal.
type listStatusError int

func (e listStatusError) Error() string {
	return fmt.Sprintf("the server answered %d when asked for its tools", int(e))
}

// askedResult describes a tools/list that has failed, for the breaker. The result is Faulty only if
// the server itself failed, as it would be for a call.
func askedResult(clock *upstream.Clock, err error) call.Result {
	_, refused := errors.AsType[*client.NotListedError](err)
	_, storeFailed := errors.AsType[client.StoreError](err)
	_, redirected := errors.AsType[*upstream.Redirect](err)
	if refused || storeFailed || redirected {
		return call.Result{}
	}
	result := clock.Failure(err)
	if status, ok := errors.AsType[listStatusError](err); ok {
		result.Response = &call.Response{Status: int(status)}
	}
	// The shared tools/list ends after Peer.HandshakeTime, which is usually before the clock does.
	result.TimedOut = result.TimedOut || errors.Is(err, context.DeadlineExceeded)
	return result
}
