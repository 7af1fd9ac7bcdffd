package mcptool

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/mcpwire"
	"github.com/toolgw/toolgw/internal/wire"
)

// A stream that breaks is resumed after resumeWait unless the server names a time,
// and is given up after maxResumes tries that bring no new event.
const (
	resumeWait = 100 * time.Millisecond
	maxResumes = 10
)

// follower reads the stream of one request until its response. Where the server
// closes a resumable stream early, the gateway resumes it: a write's result has to
// be stored whether or not the agent comes back for it.
type follower struct {
	peer
	listener
	reply   *reply
	request *mcpwire.Message

	lastID string
	wait   time.Duration
	idle   int // resumptions since the last new event
}

func (f *follower) follow(ctx context.Context, body io.Reader) error {
	err := f.consume(body)
	if f.request == nil && errors.Is(err, io.EOF) {
		return nil
	}
	for ; err != nil && f.resumable(err); f.idle++ {
		select {
		case <-time.After(f.wait):
			err = f.resume(ctx)
		case <-ctx.Done():
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return errNoResponse
	}
	return err
}

var errNotResumable = errors.New("the stream broke before the response, and the server would not resume it")

func (f *follower) resumable(err error) bool {
	return f.request != nil && f.request.Version() == "" && f.lastID != "" && f.idle < maxResumes &&
		!errors.Is(err, mcpwire.ErrTooLarge) && !errors.Is(err, errNotResumable)
}

func (f *follower) resume(ctx context.Context) error {
	response, _, err := f.do(ctx, http.MethodGet, nil, true, http.Header{mcpwire.LastEventHeader: {f.lastID}, "Accept": {eventsType}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusConflict { // the server has yet to notice the break
		return io.EOF
	}
	body, err := decoded(response)
	if err != nil || response.StatusCode != http.StatusOK || wire.MediaType(response.Header) != eventsType {
		return errNotResumable
	}
	if err = f.consume(body); errors.Is(err, io.EOF) && f.wait > resumeWait {
		f.idle = 0 // polling at the server's wish, which the time-out bounds
	}
	return err
}

func (f *follower) consume(body io.Reader) error {
	events := mcpwire.NewEventReader(body, f.limit)
	for {
		e, err := events.Next()
		if err != nil {
			return err
		}
		if e.HasID && e.ID != f.lastID {
			f.lastID, f.idle = e.ID, 0
		}
		if wait, ok := e.RetryTime(); ok {
			f.wait = max(wait, resumeWait)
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
