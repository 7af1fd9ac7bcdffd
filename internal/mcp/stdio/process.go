package stdio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// stallTime is how long a message may stay half written after its sender has
	// given up. Nothing can follow it, so the process is then stopped.
	stallTime = 10 * time.Second
	// maxAsides bounds the messages that wait to be written with nobody waiting for them.
	maxAsides = 64
)

var errStopped = errors.New("the command's process has stopped")

// process is the conversation with one child.
type process struct {
	*Server
	child *child
	// mark begins the ids under which clients see this process's requests, so that
	// a late answer can never reach its successor.
	mark    string
	writing chan struct{}
	asides  chan struct{}
	// ctx ends when the process is to stop.
	ctx  context.Context
	stop context.CancelFunc

	seat   seat
	users  int
	used   time.Time
	idle   *time.Timer
	lastID int64
	calls  map[int64]*call
	// waiting are its requests for which no stream was open.
	waiting []*protocol.Message
	// probe and hello are its server/discover and its initialize.
	probe, hello *greeting
	// old is set if it is known not to speak the stateless revision.
	old bool
	// useful is set once it has answered more than a greeting.
	useful bool
	// params are those of its initialize.
	params string
	// spare is set while it has no session, and may serve its owner's next.
	spare bool
	// stateful is set once it has been sent more than a request for a list.
	stateful bool
	// personal is set once it has asked its client for roots, which the next may not share.
	personal bool
	// kept is set if its session is open though it has no stream.
	kept  bool
	tasks tasks
}

func (s *Server) start(at seat) (*process, error) {
	if !s.pool.admit() {
		return nil, errClosed
	}
	c, err := startChild(s.command)
	if err != nil {
		s.pool.running.Done()
		return nil, fmt.Errorf("the command cannot start: %w", err)
	}
	p := &process{
		Server: s, child: c, mark: rand.Text()[:12] + ".", seat: at, users: 1, calls: map[int64]*call{}, tasks: tasks{},
		writing: make(chan struct{}, 1), asides: make(chan struct{}, maxAsides),
	}
	p.ctx, p.stop = context.WithCancel(s.pool.ctx)
	go p.run()
	return p, nil
}

func (p *process) stopping() bool { return p.ctx.Err() != nil }

func (p *process) run() {
	defer p.pool.running.Done()
	var readers sync.WaitGroup
	mute := make(chan struct{})
	readers.Go(func() { p.readMessages(); close(mute) })
	readers.Go(p.readLog)
	select {
	case <-p.ctx.Done():
	case <-p.child.exited:
	case <-p.child.deaf:
	case <-mute:
	}
	asked := p.stopping()
	p.stop()
	state := p.child.end(readers.Wait)
	cause := fmt.Errorf("the command's process ended (%s)", state)

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.calls {
		p.finish(c, cause)
	}
	if p.idle != nil {
		p.idle.Stop()
	}
	if !asked && !p.useful {
		p.failed(p.seat.owner, cause)
	} else if !asked {
		p.log.Warn("the command's process ended", "state", state)
	}
	delete(p.processes, p.seat)
	p.announce()
}

// write hands the child a message. If it fails, the child cannot have seen any of
// it, and the GotConn hook in ctx was not called. If the pipe breaks later, the
// process stops, and that fails its calls.
func (p *process) write(ctx context.Context, m *protocol.Message) error {
	line := protocol.Line(m.Raw)
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.ctx.Done():
		return errStopped
	}
	if ctx.Err() != nil || p.stopping() {
		<-p.writing
		return cmp.Or(context.Cause(ctx), errStopped)
	}
	trace := cmp.Or(httptrace.ContextClientTrace(ctx), &httptrace.ClientTrace{})
	if trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	written := make(chan struct{})
	go func() {
		if _, err := p.child.stdin.Write(line); err != nil {
			p.child.hangUp()
		}
		close(written)
		<-p.writing
	}()
	select {
	case <-written:
		if trace.WroteRequest != nil {
			trace.WroteRequest(httptrace.WroteRequestInfo{})
		}
	case <-ctx.Done():
		go p.stopIfStalled(written)
	}
	return nil
}

func (p *process) stopIfStalled(written <-chan struct{}) {
	select {
	case <-written:
	case <-time.After(stallTime):
		p.log.Warn("the command does not read its input, and is stopped")
		p.stop()
	}
}

// aside writes a message without waiting, or drops it if too many wait already.
func (p *process) aside(m *protocol.Message) {
	select {
	case p.asides <- struct{}{}:
	default:
		return
	}
	go func() {
		defer func() { <-p.asides }()
		ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
		defer cancel()
		_ = p.write(ctx, m) // nobody is left to tell
	}()
}
