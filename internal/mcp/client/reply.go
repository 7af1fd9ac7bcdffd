package client

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/upstream"
)

// ErrNoResponse is the error of a request that the server accepted without responding to it.
var ErrNoResponse = errors.New("the server's answer held no response to the request")

// Reply is a server's answer to one message.
type Reply struct {
	Status int
	Header http.Header
	// Response is the JSON-RPC response. If there was none, Body is what came instead.
	Response *protocol.Message
	Body     []byte
	// Event is the event that held the response, if the answer was a stream.
	Event *protocol.Event
	// Original is the server's own reply, if the gateway has made this error to stand for it. Only
	// the original says what became of the request.
	Original *Reply

	// setCookies are the Set-Cookie headers of an answer over a link, which are removed from Header.
	setCookies []string
}

// NewReply returns a reply that the gateway makes itself. response may be nil.
func NewReply(status int, response *protocol.Message) *Reply {
	r := &Reply{Status: status, Header: http.Header{}, Response: response}
	if response != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	return r
}

// Result returns the result of a successful response, or nil.
func (r *Reply) Result() protocol.Object {
	if r.Response == nil || r.Response.Error != nil {
		return nil
	}
	result, _ := protocol.ParseObject(r.Response.Result)
	return result
}

// StatusError returns a JSON-RPC error that stands for a reply with no response. It is for places
// where the HTTP status cannot be passed on, such as a stream or a batch.
func (r *Reply) StatusError(id jsontext.Value) *protocol.Message {
	return protocol.Failure(id, protocol.InternalError, "The server answered "+http.StatusText(r.Status)+".", nil)
}

// read reads an answer up to the response to m, which is nil for a GET or a DELETE. It leaves
// the body open. Its error never has the mark of upstream.NotSent, since the server has answered.
func (p Peer) read(ctx context.Context, response *http.Response, m *protocol.Message, l Listener) (*Reply, error) {
	httpio.CleanResponse(response.Header)
	r := &Reply{Status: response.StatusCode, Header: response.Header}
	body, err := decoded(response)
	if err != nil {
		return nil, err
	}
	isRequest := m != nil && m.IsRequest()
	if r.Status == http.StatusOK && httpio.MediaType(r.Header) == EventStream && (m == nil || isRequest) {
		f := follower{peer: p, listener: l, reply: r, request: m, resumeHeader: resumeHeader(p.Header, r.Header)}
		if l.Opened != nil {
			l.Opened(r)
		}
		return r, upstream.AfterSending(f.follow(ctx, body))
	}
	intake := limit.NewIntake(ctx)
	defer intake.Keep()
	r.Body, err = io.ReadAll(io.LimitReader(intake.Reader(ctx, body, p.Limit, upstream.Excuse), p.Limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(r.Body)) > p.Limit {
		return nil, protocol.ErrTooLarge
	}
	if !isRequest {
		return r, nil
	}
	r.Response = responseIn(r.Body, m)
	if r.Response == nil && r.Status/100 == 2 {
		return nil, ErrNoResponse
	}
	return r, nil
}

// responseIn finds the response to a request in a body, which may be a batch. If the body is a
// single error, that counts whatever its id, since the server may have failed before it read the id.
func responseIn(body []byte, request *protocol.Message) *protocol.Message {
	messages := protocol.ParseAll(body)
	for _, m := range messages {
		if m.Answers(request.ID) || len(messages) == 1 && m.Error != nil {
			return m
		}
	}
	return nil
}

// decoded returns the decompressed body, and removes the headers that described the compressed one.
func decoded(response *http.Response) (io.Reader, error) {
	codings := coding.Of(response.Header)
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	if response.Body == http.NoBody {
		return response.Body, nil
	}
	return coding.NewReader(response.Body, codings)
}
