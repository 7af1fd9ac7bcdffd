package stdio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// call is a request that a process has yet to answer.
type call struct {
	*stream
	// number is what the process sees in place of the client's id and progress token, because
	// those of two sessions may be equal.
	number    int64
	id, token jsontext.Value
	method    string
	stateless bool
	// task is the id of the task that it asks about, if any.
	task string
	// linger is set once the call is abandoned.
	linger *time.Timer
	// cancelled is set once the process has been told to drop it.
	cancelled bool
}

// alias returns the call's number as JSON.
func (c *call) alias() jsontext.Value { return strconv.AppendInt(nil, c.number, 10) }

func (c *call) isHandshake() bool {
	return c.method == protocol.Initialize || c.method == protocol.Discover
}

// interactive reports whether a server may send requests and notifications while it works on
// the call.
func (c *call) interactive() bool {
	return slices.Contains([]string{protocol.CallTool, "prompts/get", "resources/read", "tasks/result"}, c.method)
}

// calls holds the open calls of one process.
type calls struct {
	input    *input
	requests *serverRequests
	// onFinish is called, with the lock held, whenever a call has been removed.
	onFinish func()

	mu         *sync.Mutex // the supervisor's
	byNumber   map[int64]*call
	lastNumber int64
	// running counts the open calls but for subscriptions/listen. That one never ends, so it
	// must not keep its process from making room for another caller's.
	running int
	// mayHoldState is set once the process has been sent anything but a handshake, a ping or a
	// request for a list.
	mayHoldState bool
}

// send writes a request. A caller that stops reading before the response must abandon the call.
func (cs *calls) send(ctx context.Context, in session, m *protocol.Message) (*call, error) {
	c := &call{
		stream: newStream(in), id: m.ID, token: m.Params.Object("_meta").Get(progressToken),
		method: m.Method, stateless: m.Version() != "", task: m.Params.Text("taskId"),
	}
	if err := cs.add(c); err != nil {
		return nil, err
	}
	m = m.With("id", c.alias())
	if c.token != nil {
		m = m.With("params", m.Params.WithMeta(progressToken, c.alias()).JSON())
	}
	if err := cs.input.write(ctx, m); err != nil {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		cs.finish(c, err)
		return nil, err
	}
	return c, nil
}

func (cs *calls) add(c *call) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.input.stopped() {
		return errStopped
	}
	if len(cs.byNumber) >= maxCalls {
		return fmt.Errorf("the command's process has %d requests to answer already", maxCalls)
	}
	cs.lastNumber++
	c.number = cs.lastNumber
	cs.byNumber[c.number] = c
	if c.method != protocol.Listen {
		cs.running++
	}
	if !c.isHandshake() && c.method != "ping" && !strings.HasSuffix(c.method, "/list") {
		cs.mayHoldState = true
	}
	if c.interactive() {
		cs.requests.offerWaiting(c.stream)
	}
	return nil
}

// abandon does what hanging up does over HTTP: it cancels a stateless request, and
// lets any other run on.
func (cs *calls) abandon(c *call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch {
	case cs.byNumber[c.number] != c, c.linger != nil: // finished or abandoned already
	case c.cancelled:
		cs.finish(c, io.EOF)
	case c.stateless && c.method != protocol.Discover:
		cs.cancel(c, nil)
		cs.finish(c, io.EOF)
	default:
		c.end(errAbandoned)
		c.linger = time.AfterFunc(lingerTime, func() {
			cs.mu.Lock()
			defer cs.mu.Unlock()
			cs.finish(c, errAbandoned)
		})
	}
}

// cancelFor passes on a session's cancellation, which can reach only that session's calls. A
// call that is still waited for stays open, since the process may answer it all the same.
func (cs *calls) cancelFor(in session, m *protocol.Message) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	id := protocol.IDKey(m.Params.Get("requestId"))
	for _, c := range cs.byNumber {
		if in == "" || c.session != in || protocol.IDKey(c.id) != id {
			continue
		}
		cs.cancel(c, m.Params)
		if c.linger != nil {
			cs.finish(c, io.EOF)
		}
	}
}

// The methods below are called with the lock held.

func (cs *calls) cancel(c *call, params protocol.Object) {
	cs.input.writeAsync(protocol.Request(nil, protocol.Cancelled, params.With("requestId", c.alias())))
	c.cancelled = true
}

// byAlias returns the open call that the process knows by an id or progress token, or nil.
func (cs *calls) byAlias(alias jsontext.Value) *call {
	number, _ := strconv.ParseInt(protocol.IDKey(alias), 10, 64)
	return cs.byNumber[number]
}

// finish removes a call, and ends its stream with err.
func (cs *calls) finish(c *call, err error) {
	if cs.byNumber[c.number] != c {
		return
	}
	delete(cs.byNumber, c.number)
	c.end(err)
	if c.linger != nil {
		c.linger.Stop()
	}
	if c.method != protocol.Listen {
		cs.running--
	}
	cs.onFinish()
}

func (cs *calls) finishAll(err error) {
	for _, c := range cs.byNumber {
		cs.finish(c, err)
	}
}

// beyondHandshake reports whether any open call is not part of the handshake.
func (cs *calls) beyondHandshake() bool {
	for _, c := range cs.byNumber {
		if !c.isHandshake() {
			return true
		}
	}
	return false
}

// streams lists the streams of the calls that may have caused a message from the process, newest
// first. Over stdio a server does not say which call did.
func (cs *calls) streams() []*stream {
	newestFirst := slices.SortedFunc(maps.Values(cs.byNumber), func(a, b *call) int { return cmp.Compare(b.number, a.number) })
	var streams []*stream
	for _, c := range newestFirst {
		if c.interactive() {
			streams = append(streams, c.stream)
		}
	}
	return streams
}
