package proxy

import (
	"context"
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// draining returns a context that ends when the request's HTTP server begins to shut
// down. A stream that only waits for news never ends by itself, and would hold that up.
func (s *Server) draining(r *http.Request) context.Context {
	server, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drains[server] == nil {
		ctx, cancel := context.WithCancel(context.Background())
		server.RegisterOnShutdown(cancel)
		s.drains[server] = ctx
	}
	return s.drains[server]
}

// lastWord ends such a stream as a server that shuts down would.
func (x *exchange) lastWord() *reply {
	if x.message == nil {
		return localReply(http.StatusOK, nil)
	}
	result := x.complete(nil).WithMeta(protocol.MetaSubscription, x.message.ID)
	return localReply(http.StatusOK, protocol.Success(x.message.ID, result.JSON()))
}
