package stdio

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// usualHelloTime is long, because a command may first download its server.
	usualHelloTime = 2 * time.Minute
	// probeTime is the silence after which a server is taken not to know server/discover.
	probeTime = 10 * time.Second
)

// greeting is the first exchange with a process. No call is written before it is
// over, so a command that exits at once leaves no outcome in doubt. It belongs to
// no call, so that one which is cancelled fails no other.
type greeting struct {
	done     chan struct{}
	response *protocol.Message
	err      error
}

// greet begins the greeting in slot unless it has begun, and waits for it.
func (p *process) greet(ctx context.Context, slot **greeting, exchange func() (*protocol.Message, error)) (*protocol.Message, error) {
	p.mu.Lock()
	g := *slot
	if g == nil {
		g = &greeting{done: make(chan struct{})}
		*slot = g
		go func() {
			defer close(g.done)
			g.response, g.err = exchange()
		}()
	}
	p.mu.Unlock()
	select {
	case <-g.done:
		return g.response, g.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// ask sends a request of the gateway's own. It fails with the process's end as its
// cause, or with context.DeadlineExceeded.
func (p *process) ask(method string, params protocol.Object, limit time.Duration) (*protocol.Message, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	c, err := p.send(ctx, "", protocol.Request(jsontext.Value("0"), method, params))
	if err != nil {
		return nil, err
	}
	defer p.abandon(c)
	for {
		if m, err := c.next(ctx); err != nil || m.IsResponse() {
			return m, err
		}
	}
}

// initialize returns the process's response to its one initialize.
func (p *process) initialize(ctx context.Context, params protocol.Object) (*protocol.Message, error) {
	return p.greet(ctx, &p.hello, func() (*protocol.Message, error) {
		p.mu.Lock()
		p.params = helloKey(params)
		p.mu.Unlock()
		response, err := p.ask(protocol.Initialize, params.Without("_meta"), p.helloTime)
		if err == nil && response.Error == nil {
			ctx, cancel := context.WithTimeout(context.Background(), stallTime)
			defer cancel()
			return response, p.write(ctx, protocol.Request(nil, protocol.Initialized, nil))
		}
		p.stop() // the next client may fare better, with a new one
		return response, err
	})
}

func helloKey(params protocol.Object) string { return string(params.Without("_meta").JSON()) }

// isStateless asks a process, once, whether it speaks the stateless revision. Old
// servers answer the question with any error, with silence, or by exiting.
func (p *process) isStateless(ctx context.Context, m *protocol.Message) (bool, error) {
	response, err := p.greet(ctx, &p.probe, func() (*protocol.Message, error) {
		meta := m.Params.Object("_meta").Without(progressToken)
		response, err := p.ask(protocol.Discover, protocol.Object{{Name: "_meta", Value: meta.JSON()}}, probeTime)
		if errors.Is(err, context.DeadlineExceeded) || err == nil && !knowsStateless(response) {
			p.reseat()
			return nil, nil
		}
		return response, err
	})
	if err != nil && ctx.Err() == nil && m.Method == protocol.Discover {
		return false, nil // if the command is broken, initialize will say so
	}
	return response != nil, err
}

func knowsStateless(response *protocol.Message) bool {
	result, _ := protocol.ParseObject(response.Result)
	return statelessRefusal(response) || slices.ContainsFunc(result.List("supportedVersions"), func(version jsontext.Value) bool {
		return protocol.Unquote(version) >= protocol.Stateless
	})
}

// statelessRefusal recognises the errors that only the stateless revision has.
func statelessRefusal(m *protocol.Message) bool {
	return slices.Contains([]int{protocol.UnsupportedVersion, protocol.MissingCapability, protocol.HeaderMismatch}, m.Code())
}

// reseat keeps an old server's process for the initialize that will follow.
func (p *process) reseat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := seat{owner: p.seat.owner}
	if other := p.processes[at]; other != nil {
		other.old = true
		p.stop()
	} else if !p.stopping() {
		p.moveTo(at)
		p.old, p.spare = true, true
	}
}

// knownOld reports whether an owner's process has shown that the server is old.
func (s *Server) knownOld(owner string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, p := range s.processes {
		if at.owner == owner && p.old && p.hello != nil && !p.stopping() {
			return true
		}
	}
	return false
}
