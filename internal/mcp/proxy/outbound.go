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
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// keepAliveTime is below the five seconds after which some clients give up on a
// silent server.
const keepAliveTime = 4 * time.Second

// outbound is the answer to one HTTP request: a JSON body, or else a stream once
// anything has had to be said before the response.
type outbound struct {
	w     http.ResponseWriter
	r     *http.Request
	batch bool
	// posting is set in a legacy session, whose stream takes the place of this one.
	posting *posting

	mu     sync.Mutex
	stream *httpio.Stream
	ticker *time.Timer
	// held are the responses of a batch.
	held     []jsontext.Value
	answered bool
	broken   bool
}

func (o *outbound) streaming() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream != nil
}

// open begins the stream, unless it has begun.
func (o *outbound) open(header http.Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.openLocked(header)
}

func (o *outbound) openLocked(header http.Header) {
	if o.stream != nil || o.posting != nil {
		return
	}
	httpio.CopyHeader(o.w, header)
	h := o.w.Header()
	h.Set("Content-Type", eventsType)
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
		if !errors.Is(context.Cause(request), errCancelled) {
			stream.Cut()
		}
	})
}

func (o *outbound) event(e protocol.Event) {
	if o.posting != nil {
		o = o.posting.session.out
	}
	o.open(nil)
	o.stream.Write(e.Encode())
}

// keepAlive sends comments while a call waits in the gateway. Some clients take a
// notification for an error.
func (o *outbound) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ticker != nil || o.posting != nil || !strings.Contains(o.r.Header.Get("Accept"), eventsType) {
		return
	}
	o.ticker = time.AfterFunc(keepAliveTime, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.ticker != nil {
			o.openLocked(nil)
			o.stream.Write(protocol.Event{Comment: true}.Encode())
			o.ticker.Reset(keepAliveTime / 2)
		}
	})
}

// stopKeepAlive leaves the status to the server, unless a stream has begun. One that
// has goes on being kept alive.
func (o *outbound) stopKeepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stream == nil {
		o.stopLocked()
	}
}

func (o *outbound) stopLocked() {
	if o.ticker != nil {
		o.ticker.Stop()
		o.ticker = nil
	}
}

// respond gives the answer to one message.
func (o *outbound) respond(r *reply) {
	if o.posting != nil && o.posting.respond(r) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopLocked()
	if r.event != nil && !o.batch {
		o.openLocked(r.header)
	}
	switch {
	case o.stream != nil && r.response != nil:
		e := protocol.Event{Type: "message"}
		if r.event != nil {
			e = *r.event
		}
		e.Data = r.response.Raw
		o.stream.Write(e.Encode())
	case o.stream != nil:
	case o.batch && r.response != nil:
		o.held = append(o.held, r.response.Raw)
	case !o.batch:
		o.write(r)
	}
}

func (o *outbound) write(r *reply) {
	body := r.body
	if r.response != nil {
		body = r.response.Raw
	}
	httpio.CopyHeader(o.w, r.header)
	if len(body) > 0 {
		o.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Now().Add(httpio.WriteTime))
	o.w.WriteHeader(r.status)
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
		o.write(&reply{status: http.StatusAccepted})
	case o.batch && !o.answered:
		o.write(&reply{status: http.StatusOK, header: http.Header{"Content-Type": {"application/json"}}, body: protocol.List(o.held...)})
	}
}
