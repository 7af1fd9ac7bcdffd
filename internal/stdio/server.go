package stdio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

// A process that fails before it is of any use is started again after a pause that
// doubles. A call waits for up to patience, and is refused if the pause is longer.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
	patience     = time.Second
	maxBackOffs  = 4096
)

// ErrBusy means that there is no room for a caller's process. It says nothing about
// the command's health.
var ErrBusy = errors.New("all the processes that processes.max allows are busy")

// Server is one command and its processes. It is an http.RoundTripper.
type Server struct {
	pool     *Pool
	key      settings
	holders  int // guarded by the pool
	command  *config.Command
	limit    int64
	log      *slog.Logger
	redactor atomic.Pointer[redact.Redactor]

	// mu also guards the changing fields of each process. It is never held while
	// a pipe is read or written.
	mu sync.Mutex
	// processes holds each until it is gone, so that the cap counts those that stop.
	processes map[seat]*process
	backOffs  *simplelru.LRU[string, backOff]
	// listeners are the GET streams by owner, oldest first. They outlive processes.
	listeners map[string][]*stream
	retired   bool
}

// seat says whom a process serves. A server may hold a connection to the era in
// which it began, so a caller that uses both has a process for each.
type seat struct {
	owner     string
	stateless bool
}

type backOff struct {
	pause time.Duration
	until time.Time
	cause error
}

func newServer(p *Pool, key settings, u *config.Upstream, limit int64) *Server {
	backOffs, _ := simplelru.NewLRU[string, backOff](maxBackOffs, nil) // fails only for a size below one
	return &Server{
		pool: p, key: key, command: u.Command, limit: limit, log: p.log.With("upstream", u.Name),
		processes: map[seat]*process{}, backOffs: backOffs, listeners: map[string][]*stream{},
	}
}

// use returns a seat's process, which it starts if need be. The process is not
// idle until it is left.
func (s *Server) use(ctx context.Context, at seat) (*process, error) {
	for {
		p, again, err := s.tryUse(at)
		if again == nil {
			return p, err
		}
		select {
		case <-again:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryUse returns a process, or what to wait for before the next try, or an error.
func (s *Server) tryUse(at seat) (_ *process, again <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.processes[at]; p != nil {
		if p.stopping() {
			return nil, p.gone, nil
		}
		p.users++
		return p, nil, nil
	}
	b, _ := s.backOffs.Get(at.owner)
	if left := time.Until(b.until); left > patience {
		return nil, nil, fmt.Errorf("%w; it is tried again in %s", b.cause, left.Round(time.Second))
	} else if left > 0 {
		over := make(chan struct{})
		time.AfterFunc(left, func() { close(over) })
		return nil, over, nil
	}
	if len(s.processes) >= s.command.MaxProcesses {
		again, err = s.evict()
		return nil, again, err
	}
	p, err := s.start(at)
	if err != nil {
		s.failed(at.owner, err)
		return nil, nil, err
	}
	s.processes[at] = p
	return p, nil, nil
}

// evict makes room by stopping the process that has been idle longest.
func (s *Server) evict() (gone <-chan struct{}, err error) {
	var oldest *process
	for _, p := range s.processes {
		if p.stopping() {
			return p.gone, nil
		}
		if p.users == 0 && (oldest == nil || p.used.Before(oldest.used)) {
			oldest = p
		}
	}
	if oldest == nil {
		return nil, ErrBusy
	}
	oldest.stop()
	return oldest.gone, nil
}

func (s *Server) failed(owner string, cause error) {
	b, _ := s.backOffs.Get(owner)
	pause := min(max(2*b.pause, firstPause), longestPause)
	s.backOffs.Add(owner, backOff{pause: pause, until: time.Now().Add(pause), cause: cause})
	s.log.Warn("the command failed", "cause", s.redactor.Load().Text(cause.Error()))
}

func (p *process) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveLocked()
}

func (p *process) leaveLocked() {
	p.users--
	p.used = time.Now()
	switch {
	case p.users > 0, p.stopping():
	case p.retired:
		p.stop()
	case p.command.Idle == 0:
	case p.idle == nil:
		p.idle = time.AfterFunc(p.command.Idle, p.stopIfIdle)
	default:
		p.idle.Reset(p.command.Idle)
	}
}

func (p *process) stopIfIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 && len(p.calls) == 0 && time.Since(p.used) >= p.command.Idle {
		p.stop()
	}
}

// retire ends the GET streams too, so that clients open them at the new server.
func (s *Server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, p := range s.processes {
		if p.users == 0 {
			p.stop()
		}
	}
	for _, listeners := range s.listeners {
		for _, l := range listeners {
			l.end(io.EOF)
		}
	}
}
