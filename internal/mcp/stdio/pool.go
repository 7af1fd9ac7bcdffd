// Package stdio serves MCP's Streamable HTTP transport from child processes that
// speak its stdio transport. Each open session has a process, or else each caller.
package stdio

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

var errClosed = errors.New("the gateway is closed")

// Pool holds the processes of one gateway. It outlives a config.
type Pool struct {
	log *slog.Logger
	// replicated is set if other gateways begin sessions that this one must serve too.
	replicated bool
	began      time.Time
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup

	mu      sync.Mutex
	servers map[settings]*Server
	// served names the upstreams that have had a server.
	served map[string]bool
	// gate orders the start of a process and Close.
	gate sync.Mutex
}

// settings is a digest of all that a process depends on.
type settings [sha256.Size]byte

// NewPool starts nothing yet. replicated says that other gateways serve the same agents.
func NewPool(log *slog.Logger, replicated bool) *Pool {
	p := &Pool{log: log, replicated: replicated, began: time.Now(), servers: map[settings]*Server{}, served: map[string]bool{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Acquire returns the server of an upstream with a command: the one that is in use
// if its settings are the same. limit bounds a message from a process, and the
// redactor cleans what is logged. The caller must Release it.
func (p *Pool) Acquire(u *config.Upstream, limit int64, redactor *redact.Redactor) *Server {
	c := u.Command
	key := settings(sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t %d %d %d", u.Name, c.Args, environment(c), c.Dir, c.PerCaller, c.MaxProcesses, c.Idle, limit)))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.servers[key]
	if s == nil {
		s = newServer(p, key, u, limit)
		if !p.replicated || p.served[u.Name] { // older sessions have lost their processes
			s.ended.before = p.now()
		}
		p.servers[key], p.served[u.Name] = s, true
	}
	s.holders++
	s.redactor.Store(redactor)
	return s
}

// Release ends one Acquire. After the last, each process stops as soon as its
// calls and tasks are over.
func (s *Server) Release() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.holders--; s.holders == 0 {
		delete(s.pool.servers, s.key)
		s.retire()
	}
}

// now dates sessions. Unlike the wall clock that it starts from, it never goes back.
func (p *Pool) now() stamp { return stamp(p.began.UnixMicro() + time.Since(p.began).Microseconds()) }

// admit counts a process that is about to start, unless the pool is closed.
func (p *Pool) admit() bool {
	p.gate.Lock()
	defer p.gate.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.running.Add(1)
	return true
}

// Close stops every process, and waits until all are gone.
func (p *Pool) Close() {
	p.gate.Lock()
	p.cancel()
	p.gate.Unlock()
	p.running.Wait()
}

// environment is never nil, which would stand for the gateway's own.
func environment(c *config.Command) []string {
	env := make([]string, len(c.Env))
	for i, entry := range c.Env {
		env[i] = entry.Reveal()
	}
	return env
}
