package proxy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/config"
)

// tenure is the time for which an upstream's name stands for one server. What the
// gateway has learnt of that server, or has open with it, must not outlast it.
type tenure struct {
	ctx   context.Context
	end   context.CancelFunc
	began time.Time
	// answered is set once the server has listed its tools for a merged upstream, and
	// stalled is when its process last failed to start in time for that.
	answered atomic.Bool
	stalled  atomic.Pointer[time.Time]
}

// tenureOf returns one that has ended if a reload has taken the upstream's server away.
func (s *Server) tenureOf(u *config.Upstream) *tenure {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tenures[serverOf(u)]; t != nil {
		return t
	}
	ctx, end := context.WithCancel(context.Background())
	end()
	return &tenure{ctx: ctx, end: end}
}

// serverOf tells apart the servers that an upstream's name may stand for. Turning pin
// on makes another, since what was learnt before has not been checked.
func serverOf(u *config.Upstream) string {
	server := fmt.Appendf(nil, "%q %q %t", u.Name, u.URL, u.MCP.Pin)
	if c := u.Command; c != nil {
		server = fmt.Appendf(server, " %q %q", c.Args, c.Dir)
		for _, entry := range c.Env {
			server = fmt.Appendf(server, " %q", entry.Reveal())
		}
	}
	digest := sha256.Sum256(server)
	return string(digest[:])
}

// Expect must be told of a config before any call uses it. Once the config is in force,
// retire ends the streams that wait for news from servers that it no longer names.
func (s *Server) Expect(cfg *config.Config) (retire func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := map[string]bool{}
	for _, u := range cfg.Upstreams {
		if u.MCP == nil {
			continue
		}
		server := serverOf(u)
		if named[server] = true; s.tenures[server] == nil {
			ctx, end := context.WithCancel(context.Background())
			s.tenures[server] = &tenure{ctx: ctx, end: end, began: time.Now()}
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for server, t := range s.tenures {
			if !named[server] {
				t.end()
				delete(s.tenures, server)
				s.rosters.Purge()
			}
		}
	}
}

// untilDismissed returns a context that also ends when a stream that waits for news
// should: at shutdown, or when a reload has taken its server away.
func (x *exchange) untilDismissed(parent context.Context) (ctx context.Context, dismissed func() bool, release func()) {
	t, draining := x.tenureOf(x.upstream), x.draining(x.r)
	ctx, cancel := context.WithCancel(parent)
	first, second := context.AfterFunc(draining, cancel), context.AfterFunc(t.ctx, cancel)
	return ctx, func() bool { return draining.Err() != nil || t.ctx.Err() != nil }, func() { first(); second(); cancel() }
}
