package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// A member has listTime for all its pages, and its fallbacks have listGrace more. Together they
	// stay below the five seconds after which some clients give up.
	listTime  = 3 * time.Second
	listGrace = 500 * time.Millisecond
	// stalledTime is how long the gateway does not wait for a command that once took too long to
	// start. Otherwise it waits, because a client keeps the first list that it gets.
	stalledTime = 5 * time.Minute
	// redialPause is the pause between tries to connect to a member that is starting.
	redialPause = 100 * time.Millisecond
)

// memberLister asks the members of a merged upstream for their tools. Each question is a call of
// its own in the pipeline, so that the member's limits and fallbacks apply, and it is audited.
type memberLister struct {
	pipeline doer
	parser   parser
	client   upstreamClient
	filter   toolFilter
	known    *knownServers
}

// memberList is one member's answer to tools/list.
type memberList struct {
	// ok is set if the member or one of its fallbacks gave a list. tools are then the definitions
	// that the caller may see, under the member's own names.
	ok    bool
	tools []jsontext.Value
	// names has the names of all tools, also the hidden ones. It is nil unless a server has listed them.
	names        map[string]bool
	instructions string
	// sessionLost is set if the member's process has ended, with its part of the agent's session.
	sessionLost bool
}

// list gets every page of a member's tools, for the caller of a request to the merged upstream.
func (ml *memberLister) list(ctx context.Context, merged request, member config.Member) memberList {
	c := httpio.NewCall(merged.from, merged.upstream, "")
	c.Run, c.Launch = merged.call.Run, merged.call.Launch
	l := &listing{lister: ml, member: member, server: ml.known.find(member.Upstream), req: request{
		from: merged.from, call: c, upstream: merged.upstream, session: merged.session,
		message: protocol.Request(client.NewID(), protocol.ListTools, client.StatelessParams(merged.message)),
	}}
	l.startTime = timeToStart(member.Upstream, l.server)
	ctx, cancel := context.WithTimeout(ctx, l.startTime+listTime+listGrace)
	defer cancel()

	answer := ml.pipeline.Do(ctx, c, l)
	list := l.found
	if answer.Problem != nil || answer.Response.Status != http.StatusOK {
		return list
	}
	page, _ := protocol.ParseObject(answer.Response.Body)
	list.tools, list.ok = page.List("tools"), page.Get("tools") != nil
	return list
}

// timeToStart returns how long a member's process is waited for, or zero.
func timeToStart(member *config.Upstream, server *knownServer) time.Duration {
	if stalled := server.stalled.Load(); member.Command == nil || stalled != nil && time.Since(*stalled) < stalledTime {
		return 0
	}
	return min(client.StartTime, member.MCP.Listing.Timeout)
}

// listing is the pipeline.Target of the call that asks one member for its tools.
type listing struct {
	lister *memberLister
	member config.Member
	server *knownServer
	// startTime is how long the member's process has to start, or zero.
	startTime time.Duration

	req request
	// found collects what the attempts learn beyond the answer that the pipeline returns.
	found memberList
}

// Destination implements pipeline.Target.
func (l *listing) Destination() *config.Upstream { return nil }

// Parse implements pipeline.Target.
func (l *listing) Parse(c *call.Call) (_ pipeline.Parsed, problem *call.Problem) {
	tool := *l.member.Upstream.MCP.Listing
	tool.Timeout, tool.Retries = min(tool.Timeout, listTime), 0
	l.req.tool = &tool
	l.req, problem = l.lister.parser.enterMember(l.req, l.member.Upstream)
	if problem != nil {
		return pipeline.Parsed{Tool: &tool}, problem
	}
	// A key or a repeat token in the agent's headers is for the agent's own call.
	c.Method, c.Effect, c.Key, c.Repeat = protocol.ListTools, call.Read, "", ""
	c.Header.Del("Idempotency-Key")
	c.Header.Del("X-Idempotency-Key")
	return pipeline.Parsed{Tool: &tool, HeedsBreaker: true}, nil
}

// Send implements pipeline.Sender.
func (l *listing) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	req, upstreams, own := l.req, l.lister.client, attempt.Fallback == ""
	if own && l.startTime > 0 {
		if result, failed := l.awaitProcess(ctx, attempt); failed {
			return result
		}
		attempt.Deadline = time.Now().Add(req.tool.Timeout)
	}
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	tools, err := client.ListTools(req.message.Params, upstreams.maxBody, func(m *protocol.Message) (*client.Reply, error) {
		return l.sendWhenUp(clock.Context(), attempt, m)
	})
	if notListed, ok := errors.AsType[*client.NotListedError](err); ok {
		l.found.sessionLost = notListed.Reply.Status == http.StatusNotFound && req.upstream.Command != nil
		return classify(req, notListed.Reply)
	}
	if err != nil {
		return clock.Failure(err)
	}
	l.found.names = namesOf(tools)
	if own {
		l.server.hasListed.Store(true)
		l.found.instructions = upstreams.links.Instructions(upstreams.peer(&req, attempt.Endpoint, attempt.Grant), linkName(&req), req.stateless())
	}
	page := l.lister.filter.filter(ctx, req, protocol.Object{{Name: "tools", Value: protocol.List(tools...)}}, listSource{own: own, prefix: l.member.Prefix})
	return classify(req, client.NewReply(http.StatusOK, protocol.Success(req.message.ID, page.JSON())))
}

// awaitProcess waits until a command, which may first have to download its server, gives any answer
// to a request for its tools.
func (l *listing) awaitProcess(ctx context.Context, attempt pipeline.Attempt) (_ call.Result, failed bool) {
	clock := upstream.StartClock(ctx, time.Now().Add(l.startTime))
	defer clock.Stop()
	_, err := l.lister.client.send(clock.Context(), &l.req, attempt, client.Listener{})
	if err == nil {
		return call.Result{}, false
	}
	result := clock.Failure(err)
	if result.TimedOut {
		l.server.stalled.Store(new(time.Now()))
	}
	return result, true
}

// sendWhenUp sends the request for one page. It keeps trying to connect to a server that may have
// been started together with the gateway, and does not listen yet.
func (l *listing) sendWhenUp(ctx context.Context, attempt pipeline.Attempt, m *protocol.Message) (*client.Reply, error) {
	req := l.req
	req.message = m
	for {
		reply, err := l.lister.client.send(ctx, &req, attempt, client.Listener{})
		failure, ok := errors.AsType[*net.OpError](err)
		mayBeStarting := !l.server.hasListed.Load() && time.Since(l.server.added) <= client.StartTime
		if !ok || failure.Op != "dial" || !mayBeStarting || req.upstream.HasFallback() {
			return reply, err
		}
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
			return reply, err
		}
	}
}
