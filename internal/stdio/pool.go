// Package stdio serves MCP's Streamable HTTP transport from child processes that
// speak its stdio transport. Each caller has a process, which its sessions share.
package stdio

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

var errClosed = errors.New("the gateway is closed")

// Pool holds the processes of one gateway. It outlives a config.
type Pool struct {
	log     *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	servers map[settings]*Server
	// gate orders the start of a process and Close.
	gate sync.Mutex
}

// settings is a digest of all that a process depends on.
type settings [sha256.Size]byte

// NewPool starts nothing yet.
func NewPool(log *slog.Logger) *Pool {
	p := &Pool{log: log, servers: map[settings]*Server{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Acquire returns the server of an upstream with a command: the one that is in use
// if its settings are the same. limit bounds a message from a process, and the
// redactor cleans what is logged. The caller must Release it.
func (p *Pool) Acquire(u *config.Upstream, limit int64, redactor *redact.Redactor) *Server {
	c := u.Command
	key := settings(sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d %d %d", u.Name, c.Args, environment(c), c.Dir, c.MaxProcesses, c.Idle, limit)))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.servers[key]
	if s == nil {
		s = newServer(p, key, u, limit)
		p.servers[key] = s
	}
	s.holders++
	s.redactor.Store(redactor)
	return s
}

// Release ends one Acquire. After the last, each process stops as soon as its
// calls are over.
func (s *Server) Release() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.holders--; s.holders == 0 {
		delete(s.pool.servers, s.key)
		s.retire()
	}
}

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
