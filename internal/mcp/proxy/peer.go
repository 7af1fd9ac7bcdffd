package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/httpio/spool"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	acceptBoth = "application/json, text/event-stream"
	eventsType = "text/event-stream"
)

var errNoResponse = errors.New("the server's answer held no response to the request")

// peer is a server as one caller reaches it over Streamable HTTP.
type peer struct {
	endpoint *upstream.Endpoint
	grant    upstream.Grant
	path     string
	query    string
	// at replaces path and query in a legacy session.
	at     *url.URL
	header http.Header
	// from is the agent's request, or nil.
	from *http.Request
	// limit bounds one message from the server.
	limit int64
	// bound is set if the agent's session has to end when the link's does.
	bound bool
	// maySendAgain, if it is set, is asked before a POST follows a redirect.
	maySendAgain func() bool
}

// reply is a server's answer to one message.
type reply struct {
	status int
	header http.Header
	// response is the JSON-RPC response, if there was one. Else body is what came.
	response *protocol.Message
	body     []byte
	// event is the one that held the response, if that came in a stream.
	event *protocol.Event
	// cookies are the Set-Cookie headers of an answer over a link.
	cookies []string
}

// listener is told of a stream. Any function may be nil.
type listener struct {
	opened func(*reply)
	// event gets every event but the response.
	event func(protocol.Event)
	// skipped gets the id, or nil, of a message on a GET's stream that was too large.
	skipped func(id jsontext.Value)
	// sent is called, from any goroutine, once the request has been written.
	sent func()
	// late is given the answer to a request that was sent when its context ended. With it,
	// opened, event, sent and detour must be set.
	late func(cause error, answer lateAnswer)
	// detour returns where the response arrives if the server sends it on another stream.
	detour func() (_ <-chan *protocol.Message, forget func())
}

func (p peer) do(ctx context.Context, method string, body []byte, harmless bool, extra http.Header) (*http.Response, bool, error) {
	request := upstream.Request{Method: method, Path: p.path, Query: p.query, At: p.at, Body: spool.Of(body), Harmless: harmless, Grant: p.grant, From: p.from}
	for {
		request.Header = p.header.Clone()
		maps.Copy(request.Header, extra)
		response, err := p.endpoint.Do(ctx, request)
		sent := !upstream.IsNotSent(err)
		if err != nil || request.Path != "" || !p.wantsSlash(response) || body != nil && p.maySendAgain != nil && !p.maySendAgain() {
			return response, sent, err
		}
		_ = response.Body.Close()
		request.Path = "/"
	}
}

// marked returns err with the mark of upstream.NotSent if and only if the call was not sent.
func marked(err error, sent bool) error {
	if sent {
		return upstream.AfterSending(err)
	}
	return upstream.NotSent(err)
}

// wantsSlash recognises the one redirect that is followed: from /mcp to /mcp/, which
// many servers make. An agent that followed it would go around the gateway.
func (p peer) wantsSlash(response *http.Response) bool {
	if response.StatusCode != http.StatusTemporaryRedirect && response.StatusCode != http.StatusPermanentRedirect {
		return false
	}
	location, err := p.endpoint.URL.Parse(response.Header.Get("Location"))
	return err == nil && location.Path == p.endpoint.URL.Path+"/"
}

// read reads an answer up to the response to m, which is nil for a GET or a DELETE.
// It leaves the body open.
func (p peer) read(ctx context.Context, response *http.Response, m *protocol.Message, l listener) (*reply, error) {
	httpio.CleanResponse(response.Header)
	r := &reply{status: response.StatusCode, header: response.Header}
	body, err := decoded(response)
	if err != nil {
		return nil, err
	}
	isRequest := m != nil && m.IsRequest()
	if r.status == http.StatusOK && httpio.MediaType(r.header) == eventsType && (m == nil || isRequest) {
		s := follower{peer: p, reply: r, request: m, listener: l, carried: carriedOn(p.header, r.header)}
		if l.opened != nil {
			l.opened(r)
		}
		return r, s.follow(ctx, body)
	}
	if r.body, err = io.ReadAll(io.LimitReader(body, p.limit+1)); err != nil {
		return nil, err
	}
	if int64(len(r.body)) > p.limit {
		return nil, protocol.ErrTooLarge
	}
	if isRequest {
		r.response = responseIn(r.body, m)
	}
	if isRequest && r.response == nil && r.status/100 == 2 {
		return nil, errNoResponse
	}
	return r, nil
}

// responseIn finds the response to a request in a body, which may be a batch. An error
// that stands alone counts whatever its id, since a server may not have read that far.
func responseIn(body []byte, request *protocol.Message) *protocol.Message {
	messages := protocol.ParseAll(body)
	for _, m := range messages {
		if m.Answers(request.ID) || len(messages) == 1 && m.Error != nil {
			return m
		}
	}
	return nil
}

func decoded(response *http.Response) (io.Reader, error) {
	codings := coding.Of(response.Header)
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	if response.Body == http.NoBody {
		return response.Body, nil
	}
	return coding.NewReader(response.Body, codings)
}

// forOwn returns the peer for a message of the gateway's own, in the agent's session.
func (p peer) forOwn(m *protocol.Message) peer {
	p.header = p.header.Clone()
	maps.DeleteFunc(p.header, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Mcp-") && name != protocol.SessionHeader && name != protocol.VersionHeader ||
			strings.HasSuffix(name, "Idempotency-Key")
	})
	if m.Version() != "" {
		m.SetHeaders(p.header)
	}
	return p
}
