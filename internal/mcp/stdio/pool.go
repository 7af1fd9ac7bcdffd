// Package stdio runs the MCP servers of `command` upstreams as child processes. It makes each
// command look like a server of MCP's Streamable HTTP transport, so that the rest of the gateway
// need not know the difference. Each session gets a process of its own, or with
// `processes.per: caller` each caller does.
//
// A Server translates HTTP requests. Its supervisor starts, shares and stops the processes.
// Within a process, input writes to the child, calls holds the requests that the child has yet
// to answer, router delivers what the child sends, and handshake initializes it. One mutex, the
// supervisor's, guards the state of all of these. It is never held while a pipe is read or
// written.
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

// Pool holds the processes of one gateway. It outlives a config, so that a reload restarts only
// the commands whose settings have changed.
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
	// gate keeps a process from starting while Close runs.
	gate sync.Mutex
}

// settings is a digest of all that a process depends on.
type settings [sha256.Size]byte

// NewPool returns a pool with no processes. replicated says that other gateways serve the same agents.
func NewPool(log *slog.Logger, replicated bool) *Pool {
	p := &Pool{log: log, replicated: replicated, began: time.Now(), servers: map[settings]*Server{}, served: map[string]bool{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Acquire returns the server for an upstream that has a command. If a server with the same
// settings is in use, it returns that one. limit is the size of the largest message from a
// process, and redactor removes secrets from what is logged. The caller must call Release.
func (p *Pool) Acquire(u *config.Upstream, limit int64, redactor *redact.Redactor) *Server {
	c := u.Command
	key := settings(sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t %d %d %d", u.Name, c.Args, environment(c), c.Dir, c.PerCaller, c.MaxProcesses, c.Idle, limit)))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.servers[key]
	if s == nil {
		s = &Server{pool: p, settings: key, supervisor: newSupervisor(p, u, limit)}
		// Sessions that began earlier have lost their processes. The exception is a replica
		// that has just started: for it, they may be alive on other gateways.
		if !p.replicated || p.served[u.Name] {
			s.supervisor.ended.before = p.now()
		}
		p.servers[key], p.served[u.Name] = s, true
	}
	s.holders++
	s.supervisor.redactor.Store(redactor)
	return s
}

// Release ends one Acquire. After the last, each process stops as soon as its
// calls and tasks are over.
func (s *Server) Release() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.holders--
	if s.holders == 0 {
		delete(s.pool.servers, s.settings)
		s.supervisor.retire()
	}
}

// now returns the time for session ids. Unlike the wall clock, it never goes back.
func (p *Pool) now() timestamp {
	return timestamp(p.began.UnixMicro() + time.Since(p.began).Microseconds())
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

// environment returns a command's variables. It never returns nil, for which os/exec would give
// the child the gateway's own environment.
func environment(c *config.Command) []string {
	env := make([]string, len(c.Env))
	for i, entry := range c.Env {
		env[i] = entry.Reveal()
	}
	return env
}
