package httptool

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// streamAfter is how long an answer of unknown length may take to end before
	// it is taken for a stream. One that ends sooner can still be retried.
	streamAfter = 100 * time.Millisecond
	// excerptSize is how much is kept, for the record, of an answer too large to keep.
	excerptSize = 64 << 10
)

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// relay reads one answer. It keeps a short one whole, for the pipeline to judge
// before the agent sees it. A stream or a large one goes live: it flows to the
// agent as it comes, all but its end.
type relay struct {
	x        *exchange
	from     *http.Response
	attempt  pipeline.Attempt
	clock    *upstream.Clock
	early    call.Answer // the marks that are known before the answer ends
	faulty   bool
	response *call.Response

	// mu orders the reading goroutine and the timer that may make it live.
	mu     sync.Mutex
	live   bool
	ended  bool
	stream *httpio.Stream
	// unsent counts down a declared length. The last byte is held, since the
	// agent would take it for the end.
	unsent int64
	held   []byte
	// delivered is when the agent was last sent a piece, unless it has missed any.
	delivered time.Time
}

func (x *exchange) newRelay(from *http.Response, attempt pipeline.Attempt, clock *upstream.Clock, early call.Answer) *relay {
	return &relay{
		x: x, from: from, attempt: attempt, clock: clock, early: early, unsent: from.ContentLength,
		response: &call.Response{Status: from.StatusCode, Header: from.Header},
	}
}

// copy reads the answer to its end. A failure goes live only if it is
// too large to keep.
func (r *relay) copy() error {
	if r.from.Body == http.NoBody {
		return nil
	}
	eager := !r.faulty && r.early.Outcome != call.Unknown
	switch length := r.from.ContentLength; {
	case r.attempt.Whole:
		return r.readWhole()
	case eager && isStream(httpio.MediaType(r.from.Header)), length > r.x.config.Requests.MaxStored:
		r.goLive()
	case length >= 0:
		r.response.Body = make([]byte, 0, length)
	case eager:
		defer time.AfterFunc(streamAfter, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.goLive()
		}).Stop()
	}

	buffer := buffers.Get().(*[16 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := r.from.Body.Read(buffer[:])
		r.mu.Lock()
		r.take(buffer[:n])
		r.ended = err != nil
		r.mu.Unlock()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			r.response.Partial = true
			return err
		}
	}
}

// readWhole reads an answer that is to be judged. Of one that is too large for
// that, the rest is dropped, since only its end shows that it did not break.
func (r *relay) readWhole() (err error) {
	kept, limit := r.response, r.x.config.Requests.MaxBody
	kept.Body, err = io.ReadAll(io.LimitReader(r.from.Body, limit+1))
	if kept.Partial = err != nil || int64(len(kept.Body)) > limit; err == nil && kept.Partial {
		_, err = io.Copy(io.Discard, r.from.Body)
	}
	return err
}

func isStream(mediaType string) bool {
	return mediaType == "text/event-stream" || strings.HasSuffix(mediaType, "ndjson") || strings.HasSuffix(mediaType, "json-seq")
}

func (r *relay) take(chunk []byte) {
	kept, limit := r.response, r.x.config.Requests.MaxStored
	if !kept.Partial {
		kept.Body = append(kept.Body, chunk...)
	}
	if r.live {
		r.pass(chunk)
	}
	if size := int64(len(kept.Body)); !kept.Partial && (size > limit || r.from.ContentLength > limit && size > excerptSize) {
		r.goLive()
		kept.Body, kept.Partial = slices.Clone(kept.Body[:min(size, excerptSize)]), true
	}
}

func (r *relay) goLive() {
	if r.live || r.ended {
		return
	}
	r.live = true
	r.attempt.Live(r.faulty)
	r.clock.Stream(r.attempt.Agent, r.x.tool.Timeout)
	r.x.copyHeader(r.from.Header)
	httpio.Mark(r.x.w.Header(), r.x.call, r.early)
	r.stream = httpio.OpenStream(r.attempt.Agent, r.x.w, r.x.r, r.from.StatusCode)
	r.pass(r.response.Body)
}

func (r *relay) pass(chunk []byte) {
	if r.unsent -= int64(len(chunk)); r.unsent == 0 && r.from.ContentLength > 0 && len(chunk) > 0 {
		chunk, r.held = chunk[:len(chunk)-1], []byte{chunk[len(chunk)-1]}
	}
	// A slow agent is not the tool's silence. One that has gone does not stop a
	// write from being read to its end.
	// Many agents hang up as soon as they have read a stream's last event, so what counts is
	// whether the agent was there before the write.
	if len(chunk) > 0 || r.held != nil {
		if r.delivered = time.Now(); r.held != nil || r.attempt.Agent.Err() != nil {
			r.delivered = time.Time{}
		}
	}
	r.clock.Pause()
	r.stream.Write(chunk)
	r.clock.Resume()
}

// Give implements call.Reply.
func (r *relay) Give(a call.Answer) {
	if r.live {
		r.end(a.Problem == nil)
		return
	}
	r.x.limitWriteTime()
	httpio.Mark(r.x.w.Header(), r.x.call, a)
	r.writeWhole()
}

// end finishes a live answer, or breaks the connection so that the agent cannot
// take part of an answer for all of it.
func (r *relay) end(whole bool) {
	if !whole {
		r.stream.Abort()
	}
	r.stream.Write(r.held)
	r.copyTrailer()
	r.stream.Close()
}

// writeWhole gives the agent an answer that did not go live.
func (r *relay) writeWhole() {
	w := r.x.w
	r.x.copyHeader(r.response.Header)
	w.WriteHeader(r.response.Status)
	if len(r.from.Trailer) > 0 {
		_ = http.NewResponseController(w).Flush() // only a chunked answer has trailers
	}
	_, _ = w.Write(r.response.Body) // an agent that has left will retry
	r.copyTrailer()
}

func (r *relay) copyTrailer() {
	httpio.CleanResponse(r.from.Trailer)
	for name, values := range r.from.Trailer {
		r.x.w.Header()[http.TrailerPrefix+name] = values
	}
}
