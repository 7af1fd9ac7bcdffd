package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A stream that breaks is resumed after resumeWait unless the server names a longer time.
// While that brings no new event, the wait grows to longestResumeWait. The stream is given
// up when maxResumes tries in a row have failed.
const (
	resumeWait        = 100 * time.Millisecond
	longestResumeWait = time.Second
	maxResumes        = 10
)

var (
	errNotResumable = errors.New("the stream broke before the response, and the server would not resume it")
	errSentAway     = errors.New("the server closed the stream for the client to resume, but gave no event to resume from")
)

// follower reads the stream of one request until its response. Where the server
// closes a resumable stream early, the gateway resumes it: a write's result has to
// be stored whether or not the agent comes back for it.
type follower struct {
	peer
	listener
	reply   *reply
	request *protocol.Message
	// carried are added to the headers of each resumption.
	carried http.Header

	lastID string
	// wait is the time that the server has named, and named says that it has.
	wait  time.Duration
	named bool
	// idle counts the tries since the last new event, and failed those since the server
	// last took one.
	idle, failed int
}

func (f *follower) follow(ctx context.Context, body io.Reader) error {
	err := f.consume(body)
	if f.request == nil && errors.Is(err, io.EOF) {
		return nil
	}
	for err != nil && f.resumable(err) {
		f.idle, f.failed = f.idle+1, f.failed+1
		select {
		case <-time.After(max(f.wait, min(time.Duration(f.idle)*resumeWait, longestResumeWait))):
			err = f.resume(ctx)
		case <-ctx.Done():
			return err
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case f.named && f.lastID == "":
		return errSentAway
	default:
		return errNoResponse
	}
}

func (f *follower) resumable(err error) bool {
	return f.request != nil && f.request.Version() == "" && f.lastID != "" && f.failed < maxResumes &&
		!errors.Is(err, protocol.ErrTooLarge) && !errors.Is(err, errNotResumable)
}

func (f *follower) resume(ctx context.Context) error {
	header := http.Header{protocol.LastEventHeader: {f.lastID}, "Accept": {eventsType}}
	maps.Copy(header, f.carried)
	response, _, err := f.do(ctx, http.MethodGet, nil, true, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// With 409 the server has yet to notice the break. The others may pass too.
	if status := response.StatusCode; status == http.StatusConflict || status == http.StatusTooManyRequests ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return io.EOF
	}
	body, err := decoded(response)
	if err != nil || response.StatusCode != http.StatusOK || httpio.MediaType(response.Header) != eventsType {
		return errNotResumable
	}
	f.failed = 0 // it may go on polling for as long as the time-out allows
	return f.consume(body)
}

// carriedOn returns the headers with which a request finds the stream that an answer began.
func carriedOn(request, answer http.Header) http.Header {
	h := http.Header{}
	if session := answer[protocol.SessionHeader]; session != nil {
		h[protocol.SessionHeader] = session
	}
	if answer["Set-Cookie"] != nil {
		cookiesIn(request).updated(answer["Set-Cookie"]).addTo(h)
	}
	return h
}

func (f *follower) consume(body io.Reader) error {
	events := protocol.NewEventReader(body, f.limit)
	for {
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
			f.wait, f.named = wait, true
		}
		for _, e := range e.Split() {
			if m := e.Message(); m != nil && f.request != nil && m.Answers(f.request.ID) {
				f.reply.response, f.reply.event = m, &e
				return nil
			}
			if f.event != nil {
				f.event(e)
			}
		}
	}
}

// skip passes over a message that is too large, since other messages share a GET's stream.
func (f *follower) skip(events *protocol.EventReader) error {
	edges, err := events.Skip()
	if err == nil && f.skipped != nil {
		f.skipped(protocol.EdgeID(edges))
	}
	return err
}
