package stdio

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// routedProcess is what a router needs of its process. The methods are called with the lock held.
type routedProcess interface {
	isStateless() bool
	getStreams() []*stream
	noteAnswer()
	stopIfIdle()
}

// router takes each message from a process to the HTTP response that it belongs on. Stdio has
// one stream for everything, where Streamable HTTP has one for each call and a GET stream for
// the rest.
type router struct {
	mu       *sync.Mutex // the supervisor's
	calls    *calls
	requests *serverRequests
	tasks    tasks
	process  routedProcess
	// askedForRoots is set once the process has asked its client for roots. It cannot serve
	// another session then, since that one's roots may differ.
	askedForRoots bool
}

// read routes the messages on a child's stdout until that ends. It skips lines that are not
// JSON-RPC, such as a server's log.
func (r *router) read(stdout io.Reader, limit int64) {
	lines := bufio.NewReaderSize(stdout, 32<<10)
	for {
		line, err := protocol.ReadLine(lines, limit)
		if errors.Is(err, protocol.ErrTooLarge) {
			r.failTooLarge(line)
			continue
		}
		if err != nil {
			return
		}
		for _, m := range protocol.ParseAll(line) {
			if m.IsJSONRPC() {
				r.route(m)
			}
		}
	}
}

// failTooLarge fails the call whose response was too large to read, if the two ends of the line
// show its id. Otherwise that call runs into its time-out.
func (r *router) failTooLarge(edges []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.calls.byAlias(protocol.EdgeID(edges)); c != nil {
		r.calls.finish(c, protocol.ErrTooLarge)
	}
}

func (r *router) route(m *protocol.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case m.IsResponse():
		r.routeResponse(m)
	case m.IsRequest():
		r.routeRequest(m)
	case m.Method != "":
		r.routeNotification(m)
	}
}

func (r *router) routeResponse(m *protocol.Message) {
	c := r.calls.byAlias(m.ID)
	if c == nil {
		return
	}
	if c.method == protocol.Listen {
		if result, _ := protocol.ParseObject(m.Result); result.Object("_meta").Get(protocol.MetaSubscription) != nil {
			m = m.With("result", result.WithMeta(protocol.MetaSubscription, c.id).JSON())
		}
	}
	if !c.isHandshake() {
		r.process.noteAnswer()
	}
	r.tasks.learn(c, m)
	c.push(m.With("id", c.id))
	r.calls.finish(c, io.EOF)
}

func (r *router) routeRequest(m *protocol.Message) {
	switch m.Method {
	case "ping":
		r.requests.answerPing(m)
	case "roots/list": // no call causes it, so a GET stream is preferred
		r.askedForRoots = true
		r.requests.deliver(m, slices.Concat(r.process.getStreams(), r.calls.streams()))
	default:
		r.requests.deliver(m, slices.Concat(r.calls.streams(), r.process.getStreams()))
	}
}

func (r *router) routeNotification(m *protocol.Message) {
	if strings.HasPrefix(m.Method, "notifications/tasks") {
		r.tasks.update(m.Params)
		r.process.stopIfIdle()
	}
	subscription := m.Params.Object("_meta").Get(protocol.MetaSubscription)
	switch {
	case m.Method == protocol.Progress:
		if c := r.calls.byAlias(m.Params.Get(progressToken)); c != nil && c.token != nil {
			c.push(m.With("params", m.Params.With(progressToken, c.token).JSON()))
		}
	case m.Method == protocol.Cancelled && r.process.isStateless(): // the server ends a subscription
		if c := r.calls.byAlias(m.Params.Get("requestId")); c != nil && c.method == protocol.Listen {
			r.calls.finish(c, io.EOF)
		}
	case subscription != nil:
		if c := r.calls.byAlias(subscription); c != nil {
			c.push(m.With("params", m.Params.WithMeta(protocol.MetaSubscription, c.id).JSON()))
		}
	case m.Method == protocol.Cancelled: // the server withdraws a request of its own
		m = m.With("params", m.Params.With("requestId", r.requests.clientID(m.Params.Get("requestId"))).JSON())
		offer(m, slices.Concat(r.calls.streams(), r.process.getStreams()))
	default:
		r.routeUnaddressed(m)
	}
}

// routeUnaddressed delivers a notification that names no call. A log message goes to the newest
// call if there is one. Any other goes to every GET stream, or failing that to the newest call.
func (r *router) routeUnaddressed(m *protocol.Message) {
	if m.Method == "notifications/message" && offer(m, r.calls.streams()) {
		return
	}
	if !broadcast(m, r.process.getStreams()) && !r.process.isStateless() {
		offer(m, r.calls.streams())
	}
}

// offer gives a message to the first stream that takes it, and reports whether one did. A request
// goes only to a client that can answer it.
func offer(m *protocol.Message, streams []*stream) bool {
	return slices.ContainsFunc(streams, func(s *stream) bool { return (!m.IsRequest() || s.session.accepts(m.Method)) && s.push(m) })
}

// broadcast gives a message to every stream, and reports whether any took it.
func broadcast(m *protocol.Message, streams []*stream) (taken bool) {
	for _, s := range streams {
		taken = s.push(m) || taken
	}
	return taken
}
