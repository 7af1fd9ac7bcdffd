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
	"github.com/toolgw/toolgw/internal/call/model"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// streamAfter is how long an answer of unknown length may take to end before
	// it is taken for a stream. One that ends sooner can still be retried.
	streamAfter = 100 * time.Millisecond
	// excerptSize is how much is kept, for the record, of an answer too large to keep.
	excerptSize = limit.Small
	// roomTime is how long an answer waits for memory before it is passed on without being kept.
	roomTime = 15 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// relay reads one answer. It keeps a short one whole, so that the pipeline can judge and store it
// before the agent sees it. A stream or a large answer goes live: it flows to the agent as it
// comes, and only its end waits for the pipeline.
type relay struct {
	from    *http.Response
	to      *responder // nil for a side call, which never goes live
	attempt pipeline.Attempt
	clock   *upstream.Clock
	limits  *config.Requests
	tool    *config.Tool
	// early has the outcome and the fallback for the headers of a live answer, which go to the
	// agent before the body has been read.
	early call.Answer
	// faulty is set if the status counts against the upstream.
	faulty bool
	// response is what is kept of the answer.
	response *call.Response
	intake   *limit.Intake
	// mostKept is requests.max_stored or Attempt.MostKept, or less if the gateway has no memory to spare.
	mostKept int64
	// tail is the end of a model's answer that is too large to keep. It is nil for any other answer.
	tail model.Tail

	// mu orders the reading goroutine and the timer that may make the answer live.
	mu     sync.Mutex
	live   bool
	ended  bool
	stream *httpio.Stream
	// unsent counts down a declared Content-Length. The last byte goes into held, because an
	// agent that had it would take the answer for complete.
	unsent int64
	held   []byte
	// delivered is when the agent was last sent a piece. It is zero if the agent has not got all
	// that has come.
	delivered time.Time
}

// newRelay returns the relay of an answer. status is what the answer's status proves.
func (s *sender) newRelay(from *http.Response, attempt pipeline.Attempt, clock *upstream.Clock, status call.Result) *relay {
	early := call.Answer{Fallback: attempt.Fallback}
	switch {
	case status.Outcome == call.Done: // the headers give no outcome, because the body may still break off
	case attempt.InDoubt:
		early.Outcome = call.Unknown
	default:
		early.Outcome = status.Outcome
	}
	return &relay{
		from: from, to: s.agent, attempt: attempt, clock: clock, limits: s.limits, tool: s.tool,
		early: early, faulty: status.Faulty, unsent: from.ContentLength,
		response: &call.Response{Status: from.StatusCode, Header: from.Header},
		intake:   limit.NewIntake(clock.Context()), mostKept: max(s.limits.MaxStored, attempt.MostKept),
	}
}

// copy reads the answer to its end. A failure goes live only if it is too large to keep, so
// that the pipeline can still retry it or answer with a problem.
func (r *relay) copy() error {
	if r.from.Body == http.NoBody {
		return nil
	}
	defer r.intake.Keep()
	eager := !r.faulty && r.early.Outcome != call.Unknown
	switch length := r.from.ContentLength; {
	case r.attempt.Whole:
		return r.readWhole()
	case eager && isStream(httpio.MediaType(r.from.Header)), length > r.mostKept, !r.makeRoom(length):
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

// readWhole reads an answer that must be judged before the agent sees it. Beyond
// requests.max_body it reads on and drops the bytes, since only the end shows that the answer did
// not break off.
func (r *relay) readWhole() (err error) {
	kept, most := r.response, r.limits.MaxBody
	if length := r.from.ContentLength; length >= 0 {
		most = min(most, length)
	}
	kept.Body, err = io.ReadAll(io.LimitReader(r.intake.Reader(r.clock.Context(), r.from.Body, most, upstream.Excuse), most+1))
	kept.Partial = err != nil || int64(len(kept.Body)) > most
	if err == nil && kept.Partial {
		_, err = io.Copy(io.Discard, r.from.Body)
	}
	return err
}

func isStream(mediaType string) bool {
	return mediaType == "text/event-stream" || strings.HasSuffix(mediaType, "ndjson") || strings.HasSuffix(mediaType, "json-seq")
}

// take keeps a piece of the answer, and passes it on if the answer is live. Of an answer that is
// too large to store, it keeps only an excerpt.
func (r *relay) take(chunk []byte) {
	kept := r.response
	if r.live {
		r.pass(chunk)
	}
	if r.tail != nil {
		_, _ = r.tail.Write(chunk) // it cannot fail
	}
	if kept.Partial {
		return
	}
	kept.Body = append(kept.Body, chunk...)
	size := int64(len(kept.Body))
	if size > r.mostKept || size > excerptSize && (r.from.ContentLength > r.mostKept || !r.makeRoom(int64(cap(kept.Body)))) {
		r.goLive()
		if model.Is(r.to.call) {
			_, _ = r.tail.Write(kept.Body)
		}
		kept.Body, kept.Partial = slices.Clone(kept.Body[:min(size, excerptSize)]), true
		r.intake.Drop()
	}
}

// makeRoom waits a while for the memory in which to keep size bytes. Without it, the answer counts as
// too large to store. That is better than a time-out, which would leave a write's outcome unknown.
func (r *relay) makeRoom(size int64) bool {
	if size <= limit.Small || r.intake.Grow(r.clock.Context(), size, min(roomTime, time.Until(r.attempt.Deadline)/2)) {
		return true
	}
	r.mostKept = min(r.mostKept, excerptSize)
	return false
}

func (r *relay) goLive() {
	if r.live || r.ended {
		return
	}
	r.live = true
	r.attempt.Live(r.faulty, nil)
	r.clock.Stream(r.attempt.Agent, r.tool.Timeout)
	r.to.copyHeader(r.from.Header)
	httpio.Mark(r.to.w.Header(), r.to.call, r.early)
	r.stream = httpio.OpenStream(r.attempt.Agent, r.to.w, r.to.r, r.from.StatusCode)
	r.pass(r.response.Body)
}

// pass writes a piece of a live answer to the agent.
func (r *relay) pass(chunk []byte) {
	r.unsent -= int64(len(chunk))
	if r.unsent == 0 && r.from.ContentLength > 0 && len(chunk) > 0 {
		chunk, r.held = chunk[:len(chunk)-1], []byte{chunk[len(chunk)-1]}
	}
	// Many agents hang up as soon as they have read a stream's last event, so what counts is
	// whether the agent was there before the write.
	if len(chunk) > 0 || r.held != nil {
		r.delivered = time.Now()
		if r.held != nil || r.attempt.Agent.Err() != nil {
			r.delivered = time.Time{}
		}
	}
	// The time that a slow agent takes does not count against the tool's time-out. If the agent
	// has gone, the stream drops the bytes, and a write's answer is still read to its end.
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
	r.to.limitWriteTime()
	httpio.Mark(r.to.w.Header(), r.to.call, a)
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
	w := r.to.w
	r.to.copyHeader(r.response.Header)
	w.WriteHeader(r.response.Status)
	if len(r.from.Trailer) > 0 {
		_ = http.NewResponseController(w).Flush() // only a chunked answer has trailers
	}
	_, _ = w.Write(r.response.Body) // if the agent has left, it will retry
	r.copyTrailer()
}

func (r *relay) copyTrailer() {
	httpio.CleanResponse(r.from.Trailer)
	delete(r.from.Trailer, "Set-Cookie") // it is not allowed there, and has not been sealed
	for name, values := range r.from.Trailer {
		r.to.w.Header()[http.TrailerPrefix+name] = values
	}
}
