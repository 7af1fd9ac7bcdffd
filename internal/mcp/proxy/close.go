package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/upstream"
)

// sessionCloser handles the DELETE with which an agent ends its session.
type sessionCloser struct {
	client      upstreamClient
	parser      parser
	endpoints   *upstream.Endpoints
	revocations *authz.Revocations
	writes      *runningWrites
	tasks       *taskStore
	background  *background
}

// postpone waits for the session's running writes, and reports false once there are none. If they
// take longer than a client will wait, or run as tasks, it reports true, and sends the DELETE in the
// background when they are over. If they never are, the server is left to expire the session.
func (s sessionCloser) postpone(ctx context.Context, req request, attempt pipeline.Attempt) bool {
	ctx, cancel := context.WithTimeout(ctx, keepAliveTime)
	defer cancel()
	if s.writes.await(ctx, req.session.name) && !s.tasks.runIn(ctx, req.session.name) {
		return false
	}
	req.call = new(*req.call) // the pipeline goes on using the original
	s.background.start(limit.HolderOf(req.call), func(ctx context.Context) { s.closeAfterWrites(ctx, req, attempt) })
	return true
}

func (s sessionCloser) closeAfterWrites(ctx context.Context, req request, attempt pipeline.Attempt) {
	waiting, cancel := context.WithTimeout(ctx, lateTime)
	defer cancel()
	if !s.writes.await(waiting, req.session.name) {
		return
	}
	for s.tasks.runIn(waiting, req.session.name) {
		select {
		case <-time.After(longestWritesPause):
		case <-waiting.Done():
			return
		}
	}
	ctx, cancel = context.WithTimeout(ctx, req.tool.Timeout)
	defer cancel()
	if req.session.detached {
		s.closeLinks(ctx, req)
		return
	}
	_, _ = s.client.send(ctx, &req, attempt, client.Listener{}) // the agent has had its answer
}

// closeLinks ends the sessions that the gateway holds with servers for a detached session.
func (s sessionCloser) closeLinks(ctx context.Context, req request) {
	ctx, cancel := context.WithTimeout(ctx, client.NotifyTime)
	defer cancel()
	members := req.upstream.MCP.Members
	if members == nil {
		members = []config.Member{{Upstream: req.upstream}}
	}
	var closing sync.WaitGroup
	for _, member := range members {
		closing.Go(func() { s.closeLink(ctx, req, member.Upstream) })
	}
	closing.Wait()
}

func (s sessionCloser) closeLink(ctx context.Context, req request, server *config.Upstream) {
	req.call, req.transport = new(*req.call), nil
	if req.upstream.Merged() {
		inMember, problem := s.parser.enterMember(req, server)
		if problem != nil {
			return
		}
		req = inMember
	}
	if s.revocations.Check(ctx, req.call) != nil {
		return
	}
	endpoint := s.endpoints.For(server.URL)
	if grant, problem := endpoint.Authorize(ctx, req.call); problem == nil {
		s.client.links.Close(ctx, s.client.peer(&req, endpoint, grant), linkName(&req))
	}
}
