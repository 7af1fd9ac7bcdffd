package proxy

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/sse"
)

// keepAliveTime is the longest that an agent hears nothing. Some clients give up on a server that
// is silent for five seconds.
const keepAliveTime = 4 * time.Second

// outbound writes the answer to one HTTP request. The answer is a JSON body, unless something has
// to be sent before the response. It then becomes an event stream.
type outbound struct {
	w     http.ResponseWriter
	r     *http.Request
	batch bool
	// ssePost is set for a POST in a session of 2024-11-05. Events and responses then go on that
	// session's stream.
	ssePost *sse.Post

	mu             sync.Mutex
	stream         *httpio.Stream
	keepAliveTimer *time.Timer
	// held are the responses of a batch so far, which end writes together.
	held []jsontext.Value
	// answered is set once a JSON body has been written.
	answered bool
	// broken is set if the stream must end with an error.
	broken bool
}

func (o *outbound) streaming() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream != nil
}

// uncommitted reports whether nothing has been written, held back or accepted, so that the whole
// request can still be refused with an HTTP status.
func (o *outbound) uncommitted() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream == nil && o.held == nil && (o.ssePost == nil || !o.ssePost.IsAccepted())
}

// open begins the stream, unless it has begun.
func (o *outbound) open(header http.Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.openLocked(header)
}

func (o *outbound) openLocked(header http.Header) {
	if o.stream != nil || o.ssePost != nil {
		return
	}
	httpio.CopyHeader(o.w, header)
	h := o.w.Header()
	h.Set("Content-Type", client.EventStream)
	h.Set("Cache-Control", "no-cache, no-transform")
	h.Set("X-Accel-Buffering", "no")
	o.stream = httpio.OpenStream(o.r.Context(), o.w, o.r, http.StatusOK)
	o.stream.Write(nil)
	for _, response := range o.held {
		o.stream.Write(protocol.Event{Type: "message", Data: response}.Encode())
	}
	o.held = nil
}

// cutOn breaks the stream when agent ends, unless that is only because the agent
// has cancelled the request.
func (o *outbound) cutOn(agent, request context.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	stream := o.stream
	if stream == nil {
		return
	}
	context.AfterFunc(agent, func() {
		if !errors.Is(context.Cause(request), client.ErrCancelled) {
			stream.Cut()
		}
	})
}

func (o *outbound) event(e protocol.Event) {
	if o.ssePost != nil {
		o.ssePost.Emit(e)
		return
	}
	o.open(nil)
	o.stream.Write(e.Encode())
}

// keepAlive starts sending comments on a stream if the call has no answer after keepAliveTime.
// They are comments because some clients take a notification for an error.
func (o *outbound) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.keepAliveTimer != nil || o.ssePost != nil || !strings.Contains(o.r.Header.Get("Accept"), client.EventStream) {
		return
	}
	o.keepAliveTimer = time.AfterFunc(keepAliveTime, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.keepAliveTimer != nil {
			o.openLocked(nil)
			o.stream.Write(protocol.Event{Comment: true}.Encode())
			o.keepAliveTimer.Reset(keepAliveTime / 2)
		}
	})
}

// stopKeepAlive stops the timer of keepAlive, because its first comment would send the status 200
// in place of the server's own. If the stream has already begun, the comments go on.
func (o *outbound) stopKeepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stream == nil {
		o.stopLocked()
	}
}

func (o *outbound) stopLocked() {
	if o.keepAliveTimer != nil {
		o.keepAliveTimer.Stop()
		o.keepAliveTimer = nil
	}
}

// respond gives the answer to one message.
func (o *outbound) respond(r *client.Reply) {
	if o.ssePost != nil && o.ssePost.Respond(r) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopLocked()
	if r.Event != nil && !o.batch {
		o.openLocked(r.Header)
	}
	switch {
	case o.stream != nil && r.Response != nil:
		e := protocol.Event{Type: "message"}
		if r.Event != nil {
			e = *r.Event
		}
		e.Data = r.Response.Raw
		o.stream.Write(e.Encode())
	case o.stream != nil: // a stream has no place for a bare status
	case o.batch && r.Response != nil:
		o.held = append(o.held, r.Response.Raw)
	case !o.batch:
		o.write(r)
	}
}

func (o *outbound) write(r *client.Reply) {
	body := r.Body
	if r.Response != nil {
		body = r.Response.Raw
	}
	httpio.CopyHeader(o.w, r.Header)
	if len(body) > 0 {
		o.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Now().Add(httpio.WriteTime))
	o.w.WriteHeader(r.Status)
	_, _ = o.w.Write(body) // an agent that has left will retry
	o.answered = true
}

// end finishes the answer. It must be deferred, so that no timer outlives a panic.
func (o *outbound) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopLocked()
	switch {
	case o.stream != nil && o.broken:
		o.stream.Abort()
	case o.stream != nil:
		o.stream.Close()
	case o.batch && !o.answered && o.held == nil:
		o.write(&client.Reply{Status: http.StatusAccepted})
	case o.batch && !o.answered:
		o.write(&client.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: protocol.List(o.held...)})
	}
}
