package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// A member has listTime for all its pages, and its fallbacks have listGrace more.
	// Together they stay below the five seconds after which some clients give up.
	listTime  = 3 * time.Second
	listGrace = 500 * time.Millisecond
	// startTime is how long a member may take to start, since a client keeps the first
	// list that it gets. A command that overruns it is not waited for during stalledTime.
	startTime   = 30 * time.Second
	stalledTime = 5 * time.Minute
)

// listing is the pipeline.Target that gets every page of a member's tools.
type listing struct {
	*exchange
	member *config.Upstream
	tenure *tenure
	// start is the time that the member's process has to start in, or zero.
	start time.Duration

	// names is not nil once the member has listed its tools, hidden ones included.
	names        map[string]bool
	instructions string
	// lost is set if the member's part of the agent's session has ended.
	lost bool
}

// Parse implements pipeline.Target.
func (l *listing) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	tool := *l.member.MCP.Listing
	tool.Timeout, tool.Retries = min(tool.Timeout, listTime), 0
	l.tool = &tool
	parsed := pipeline.Parsed{Tool: l.tool}
	if problem := l.enter(l.member, c); problem != nil {
		return parsed, problem
	}
	c.Method, c.Effect, c.Key, c.Repeat = protocol.ListTools, call.Read, "", ""
	c.Header.Del("Idempotency-Key")
	c.Header.Del("X-Idempotency-Key")
	return parsed, nil
}

// Send implements pipeline.Target.
func (l *listing) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	own := attempt.Fallback == ""
	if own && l.start > 0 {
		if result, failed := l.awaitProcess(ctx, attempt); failed {
			return result
		}
		attempt.Deadline = time.Now().Add(l.tool.Timeout)
	}
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	first := l.message
	var sent bool
	tools, refusal, err := allTools(first.Params, l.Config.Requests.MaxBody, func(request *protocol.Message) (r *reply, err error) {
		l.message = request
		defer func() { l.message = first }()
		r, sent, err = l.transmitOnceUp(clock.Context(), attempt)
		return r, err
	})
	if refusal != nil {
		l.lost = refusal.status == http.StatusNotFound && l.member.Command != nil
		return l.classify(refusal, nil)
	}
	if err != nil {
		return clock.Failure(marked(err, sent))
	}
	if l.names = namesOf(tools); own {
		l.tenure.answered.Store(true)
		used, _ := l.links.Get(l.linkKey(l.peer(attempt.Endpoint, attempt.Grant), l.linkName(l.member.Name), l.stateless()))
		l.instructions = used.Instructions
	}
	all := l.filterTools(ctx, protocol.Object{{Name: "tools", Value: protocol.List(tools...)}}, own)
	return l.classify(localReply(http.StatusOK, protocol.Success(first.ID, all.JSON())), nil)
}

// awaitProcess waits until a command, which may first have to download its server, gives
// any answer to a request for its tools.
func (l *listing) awaitProcess(ctx context.Context, attempt pipeline.Attempt) (_ call.Result, failed bool) {
	clock := upstream.StartClock(ctx, time.Now().Add(l.start))
	defer clock.Stop()
	_, sent, err := l.transmit(clock.Context(), attempt, listener{})
	if err == nil {
		return call.Result{}, false
	}
	result := clock.Failure(marked(err, sent))
	if result.TimedOut {
		l.tenure.stalled.Store(new(time.Now()))
	}
	return result, true
}

// transmitOnceUp keeps trying a server that may have been started together with the gateway,
// and does not listen yet.
func (l *listing) transmitOnceUp(ctx context.Context, attempt pipeline.Attempt) (*reply, bool, error) {
	for {
		r, sent, err := l.transmit(ctx, attempt, listener{})
		failure, ok := errors.AsType[*net.OpError](err)
		if !ok || failure.Op != "dial" || l.member.HasFallback() || l.tenure.answered.Load() || time.Since(l.tenure.began) > startTime {
			return r, sent, err
		}
		select {
		case <-time.After(resumeWait):
		case <-ctx.Done():
			return r, sent, err
		}
	}
}

// timeToStart returns how long a member's process is waited for, or zero.
func timeToStart(member *config.Upstream, t *tenure) time.Duration {
	if stalled := t.stalled.Load(); member.Command == nil || stalled != nil && time.Since(*stalled) < stalledTime {
		return 0
	}
	return min(startTime, member.MCP.Listing.Timeout)
}
