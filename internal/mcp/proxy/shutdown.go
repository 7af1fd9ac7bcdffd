package proxy

import (
	"context"
	"net/http"
	"sync"
)

// shutdowns tells streams that their HTTP server is shutting down. A stream that only waits for
// notifications never ends by itself, and would hold up the shutdown. The zero value is ready for use.
type shutdowns struct {
	mu       sync.Mutex
	byServer map[*http.Server]context.Context
}

// watch returns a context that ends when the request's HTTP server begins to shut down.
func (s *shutdowns) watch(r *http.Request) context.Context {
	server, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx, ok := s.byServer[server]; ok {
		return ctx
	}
	if s.byServer == nil {
		s.byServer = map[*http.Server]context.Context{}
	}
	ctx, cancel := context.WithCancel(context.Background())
	server.RegisterOnShutdown(cancel)
	s.byServer[server] = ctx
	return ctx
}

// untilEither returns a context that ends with parent, a or b. ended reports whether a or b has ended.
func untilEither(parent, a, b context.Context) (ctx context.Context, ended func() bool, release func()) {
	ctx, cancel := context.WithCancel(parent)
	stopA, stopB := context.AfterFunc(a, cancel), context.AfterFunc(b, cancel)
	return ctx, func() bool { return a.Err() != nil || b.Err() != nil }, func() { stopA(); stopB(); cancel() }
}
