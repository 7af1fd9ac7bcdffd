package client

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/upstream"
)

// A stream that breaks is resumed after resumeWait, unless the server asks for a longer wait.
// Each try that brings no new event adds resumeWait, up to longestResumeWait. The stream is given
// up when maxResumes tries in a row have failed.
const (
	resumeWait        = 100 * time.Millisecond
	longestResumeWait = time.Second
	maxResumes        = 10
)

// ErrNoEventID is the error of a server that told the client to resume a stream and closed it,
// without ever having sent an event id to resume from.
var ErrNoEventID = errors.New("the server closed the stream for the client to resume, but gave no event to resume from")

var errNotResumable = errors.New("the stream broke before the response, and the server would not resume it")

// follower reads the stream of one request until its response comes. If the server closes a
// resumable stream early, the follower resumes it, because a write's result has to be stored
// whether or not the agent comes back for it.
type follower struct {
	peer     Peer
	listener Listener
	reply    *Reply
	// request is nil for the stream of a GET, which has no response and is not resumed.
	request *protocol.Message
	// resumeHeader is added to the headers of each request that resumes the stream.
	resumeHeader http.Header

	lastID string
	// retry is the wait that the server has asked for, and hasRetry says that it has asked.
	retry    time.Duration
	hasRetry bool
	// idle counts the tries since the last new event, and failed those since the server last
	// accepted one.
	idle, failed int
}

func (f *follower) follow(ctx context.Context, body io.Reader) error {
	err := f.consume(ctx, body)
	if f.request == nil && errors.Is(err, io.EOF) {
		return nil
	}
	for err != nil && f.resumable(err) {
		f.idle, f.failed = f.idle+1, f.failed+1
		select {
		case <-time.After(max(f.retry, min(time.Duration(f.idle)*resumeWait, longestResumeWait))):
			err = f.resume(ctx)
		case <-ctx.Done():
			return err
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case f.hasRetry && f.lastID == "":
		return ErrNoEventID
	default:
		return ErrNoResponse
	}
}

func (f *follower) resumable(err error) bool {
	return f.request != nil && f.request.Version() == "" && f.lastID != "" && f.failed < maxResumes &&
		!errors.Is(err, protocol.ErrTooLarge) && !errors.Is(err, errNotResumable)
}

func (f *follower) resume(ctx context.Context) error {
	header := http.Header{protocol.LastEventHeader: {f.lastID}, "Accept": {EventStream}}
	maps.Copy(header, f.resumeHeader)
	response, err := f.peer.do(ctx, http.MethodGet, nil, true, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusConflict, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		// These are worth another try. 409 means that the server has not noticed the break yet.
		return io.EOF
	}
	body, err := decoded(response)
	if err != nil || response.StatusCode != http.StatusOK || httpio.MediaType(response.Header) != EventStream {
		return errNotResumable
	}
	f.failed = 0 // a server may have the client poll for as long as the time-out allows
	return f.consume(ctx, body)
}

// resumeHeader returns the session id and the cookies that an answer has set. A request needs
// them to find that answer's stream again.
func resumeHeader(request, answer http.Header) http.Header {
	h := http.Header{}
	if session := answer[protocol.SessionHeader]; session != nil {
		h[protocol.SessionHeader] = session
	}
	if answer["Set-Cookie"] != nil {
		cookiesIn(request).updated(answer["Set-Cookie"]).addTo(h)
	}
	return h
}

// consume passes events to the listener. It returns nil when it has found the response.
func (f *follower) consume(ctx context.Context, body io.Reader) error {
	intake := limit.NewIntake(ctx)
	defer intake.Drop()
	events := protocol.NewEventReader(intake.Reader(ctx, body, f.peer.Limit, upstream.Excuse), f.peer.Limit)
	for {
		intake.Drop() // the last event has been passed on
		e, err := events.Next()
		if errors.Is(err, protocol.ErrTooLarge) && f.request == nil {
			if err = f.skip(events); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		if e.HasID && e.ID != f.lastID {
			f.lastID, f.idle = e.ID, 0
		}
		if wait, ok := e.RetryTime(); ok {
			f.retry, f.hasRetry = wait, true
		}
		for _, e := range e.Split() {
			if m := e.Message(); m != nil && f.request != nil && m.Answers(f.request.ID) {
				f.reply.Response, f.reply.Event = m, &e
				intake.Keep()
				return nil
			}
			if f.listener.Event != nil {
				f.listener.Event(e)
			}
		}
	}
}

// skip passes over a message that is too large. A GET's stream carries the messages of many
// requests, so one of them must not end it.
func (f *follower) skip(events *protocol.EventReader) error {
	edges, err := events.Skip()
	if err == nil && f.listener.Skipped != nil {
		f.listener.Skipped(protocol.EdgeID(edges))
	}
	return err
}
