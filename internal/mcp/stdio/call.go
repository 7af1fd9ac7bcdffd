package stdio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	maxCalls = 1024
	// lingerTime is how long a call that nobody waits for keeps its process from
	// being idle. It may be a write that is still running.
	lingerTime = time.Minute

	progressToken = "progressToken"
)

var errAbandoned = errors.New("nobody waits for the answer")

// call is a request that a process has yet to answer. Sessions choose ids and
// progress tokens that collide, so the process sees number in place of both.
type call struct {
	*stream
	number    int64
	method    string
	id, token jsontext.Value
	stateless bool
	// linger is set once the call is abandoned.
	linger *time.Timer
	// cancelled is set once the process has been told to drop it.
	cancelled bool
	// task is the one that it asks about, if any.
	task string
}

func (c *call) alias() jsontext.Value { return strconv.AppendInt(nil, c.number, 10) }

func (c *call) greets() bool { return c.method == protocol.Initialize || c.method == protocol.Discover }

// send writes a request. Its caller must abandon the call when done with it.
func (p *process) send(ctx context.Context, in session, m *protocol.Message) (*call, error) {
	c := &call{stream: newStream(in), method: m.Method, id: m.ID, token: m.Params.Object("_meta").Get(progressToken), stateless: m.Version() != ""}
	c.task = m.Params.Text("taskId")
	if err := p.register(c); err != nil {
		return nil, err
	}
	if m = m.With("id", c.alias()); c.token != nil {
		m = m.With("params", m.Params.WithMeta(progressToken, c.alias()).JSON())
	}
	if err := p.write(ctx, m); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.finish(c, err)
		return nil, err
	}
	return c, nil
}

func (p *process) register(c *call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopping() {
		return errStopped
	}
	if len(p.calls) >= maxCalls {
		return fmt.Errorf("the command's process has %d requests to answer already", maxCalls)
	}
	p.lastID++
	c.number, p.calls[p.lastID] = p.lastID, c
	if c.method != protocol.Listen { // which never ends, and must not keep other callers out
		p.users++
	}
	p.stateful = p.stateful || !c.greets() && c.method != "ping" && !strings.HasSuffix(c.method, "/list")
	if c.interactive() {
		p.offerWaiting(c.stream)
	}
	return nil
}

func (p *process) callWith(alias jsontext.Value) *call {
	number, _ := strconv.ParseInt(string(alias), 10, 64)
	return p.calls[number]
}

// finish forgets a call, and ends its stream. The lock is held.
func (p *process) finish(c *call, err error) {
	if p.calls[c.number] != c {
		return
	}
	delete(p.calls, c.number)
	if c.end(err); c.linger != nil {
		c.linger.Stop()
	}
	if c.method == protocol.Listen {
		p.users++ // to start the idle time
	}
	p.leaveLocked()
}

// abandon does what hanging up does over HTTP: it cancels a stateless request, and
// lets any other run on.
func (p *process) abandon(c *call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.calls[c.number] != c, c.linger != nil:
	case c.cancelled:
		p.finish(c, io.EOF)
	case c.stateless && c.method != protocol.Discover:
		p.cancel(c, nil)
		p.finish(c, io.EOF)
	default:
		c.end(errAbandoned)
		c.linger = time.AfterFunc(lingerTime, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.finish(c, errAbandoned)
		})
	}
}

func (p *process) cancel(c *call, params protocol.Object) {
	p.aside(protocol.Request(nil, protocol.Cancelled, params.With("requestId", c.alias())))
	c.cancelled = true
}

// cancelFor obeys a session's cancellation, which can reach only its own calls. A call that
// is still waited for goes on, since the process may answer it all the same.
func (p *process) cancelFor(in session, m *protocol.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := protocol.IDKey(m.Params.Get("requestId"))
	for _, c := range p.calls {
		if in != "" && c.session == in && protocol.IDKey(c.id) == id {
			if p.cancel(c, m.Params); c.linger != nil {
				p.finish(c, io.EOF)
			}
		}
	}
}
