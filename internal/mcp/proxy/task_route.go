package proxy

import (
	"context"
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// taskRoute is one way to ask a server about a task: a session, and a caller's credentials.
type taskRoute struct {
	req     request
	attempt pipeline.Attempt
	// params are the client.StatelessParams of the questions.
	params protocol.Object
}

func routeOf(req *request, attempt pipeline.Attempt) taskRoute {
	route := taskRoute{req: *req, attempt: attempt}
	if req.message != nil {
		route.params = client.StatelessParams(req.message)
	}
	return route
}

// home returns a route with the same credentials, through the session that made a task. It reports
// false if this gateway does not have that session.
func (w *taskWatcher) home(route taskRoute, t *task) (_ taskRoute, ok bool) {
	home := t.Home
	route.req.session, route.req.sse = session{id: home.Session, name: home.SessionName, detached: home.Detached}, nil
	route.req.transport = http.Header{}
	if home.Version != "" {
		route.req.transport.Set(protocol.VersionHeader, home.Version)
	}
	route.params, _ = protocol.ParseObject(home.Params)
	if home.SSE {
		route.req.sse, _ = w.sseSessions.Find(home.Session)
	}
	return route, !w.isElsewhere(t) && home.SSE == (route.req.sse != nil)
}

// ask sends a request of the gateway's own about a task.
func (w *taskWatcher) ask(ctx context.Context, route taskRoute, method string, t *task) (*client.Reply, error) {
	m := protocol.Request(client.NewID(), method, route.params.With("taskId", protocol.Quote(t.ID)))
	p := w.client.peer(&route.req, route.attempt.Endpoint, route.attempt.Grant).ForOwn(m)
	p.Header.Del(protocol.LastEventHeader)
	p.Header.Set("Accept", "application/json, "+client.EventStream)
	p.Header.Set("Content-Type", "application/json")
	return w.client.post(ctx, &route.req, p, client.Request{Message: m})
}
