package stdio

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// usualInitTimeout is long, because a command may first download its server.
	usualInitTimeout = 2 * time.Minute
	// probeTimeout is the silence after which a server is taken not to know server/discover.
	probeTimeout = 10 * time.Second
)

// handshake is the gateway's first exchange with a process: initialize for sessions, or
// server/discover for stateless requests. No call is written before it is over. So if a command
// exits at once, its calls are known not to have run.
type handshake struct {
	calls       *calls
	input       *input
	initTimeout time.Duration
	stop        func() // stops the process

	mu *sync.Mutex // the supervisor's
	// These are nil until their exchange has begun.
	discovered, initialized *sharedResult
	// params are those of the initialize, as paramsKey gives them.
	params string
}

// sharedResult is the result of an exchange that happens once, for all who wait for it.
type sharedResult struct {
	done     chan struct{}
	response *protocol.Message
	err      error
}

// once runs exchange unless *result shows that it has begun, and waits for its end. The exchange
// does not use ctx, so that a request which is cancelled does not fail the others that wait.
func (h *handshake) once(ctx context.Context, result **sharedResult, exchange func() (*protocol.Message, error)) (*protocol.Message, error) {
	h.mu.Lock()
	r := *result
	if r == nil {
		r = &sharedResult{done: make(chan struct{})}
		*result = r
		go func() {
			defer close(r.done)
			r.response, r.err = exchange()
		}()
	}
	h.mu.Unlock()
	select {
	case <-r.done:
		return r.response, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// ask sends a request of the gateway's own. It fails if the process ends, or with
// context.DeadlineExceeded.
func (h *handshake) ask(method string, params protocol.Object, timeout time.Duration) (*protocol.Message, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c, err := h.calls.send(ctx, "", protocol.Request(jsontext.Value("0"), method, params))
	if err != nil {
		return nil, err
	}
	defer h.calls.abandon(c)
	for {
		if m, err := c.next(ctx); err != nil || m.IsResponse() {
			return m, err
		}
	}
}

// initialize initializes the process if nobody has yet, and returns its response.
func (h *handshake) initialize(ctx context.Context, params protocol.Object) (*protocol.Message, error) {
	return h.once(ctx, &h.initialized, func() (*protocol.Message, error) {
		h.mu.Lock()
		h.params = paramsKey(params)
		h.mu.Unlock()
		response, err := h.ask(protocol.Initialize, params.Without("_meta"), h.initTimeout)
		if err != nil || response.Error != nil {
			h.stop() // the next client gets a new process, which may accept it
			return response, err
		}
		ctx, cancel := context.WithTimeout(context.Background(), stallTime)
		defer cancel()
		return response, h.input.write(ctx, protocol.Request(nil, protocol.Initialized, nil))
	})
}

// begun reports whether initialize has been called. The lock is held.
func (h *handshake) begun() bool { return h.initialized != nil }

// suits reports whether the process can serve a session that is initialized with params. The
// lock is held.
func (h *handshake) suits(params protocol.Object) bool {
	return !h.begun() || h.params == paramsKey(params)
}

func paramsKey(params protocol.Object) string { return string(params.Without("_meta").JSON()) }

// probe reports whether the process speaks the stateless revision, in which m is a request. It
// asks only once, and calls onOlder if the answer is no. Older servers answer the question with
// any error, with silence, or by exiting.
func (h *handshake) probe(ctx context.Context, m *protocol.Message, onOlder func()) (stateless bool, err error) {
	response, err := h.once(ctx, &h.discovered, func() (*protocol.Message, error) {
		meta := m.Params.Object("_meta").Without(progressToken)
		response, err := h.ask(protocol.Discover, protocol.Object{{Name: "_meta", Value: meta.JSON()}}, probeTimeout)
		if errors.Is(err, context.DeadlineExceeded) || err == nil && !knowsStateless(response) {
			onOlder()
			return nil, nil
		}
		return response, err
	})
	if err != nil && ctx.Err() == nil && m.Method == protocol.Discover {
		return false, nil // if the command is broken, the client's initialize will show that
	}
	return response != nil, err
}

func knowsStateless(response *protocol.Message) bool {
	result, _ := protocol.ParseObject(response.Result)
	return isStatelessRefusal(response) || slices.ContainsFunc(result.List("supportedVersions"), func(version jsontext.Value) bool {
		return protocol.Unquote(version) >= protocol.Stateless
	})
}

// isStatelessRefusal recognises the errors that only the stateless revision has.
func isStatelessRefusal(m *protocol.Message) bool {
	return slices.Contains([]int{protocol.UnsupportedVersion, protocol.MissingCapability, protocol.HeaderMismatch}, m.Code())
}
