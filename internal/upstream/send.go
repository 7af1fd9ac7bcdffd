package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio/spool"
)

// maxRejection is how much of a 401 is read before a new token is waited for.
const maxRejection = 64 << 10

// Request is a request below an endpoint's URL.
type Request struct {
	Method string
	Path   string // escaped; empty for the endpoint's URL itself
	Query  string
	// At replaces Path and Query with those of a URL that the upstream has named. It
	// may lie outside the endpoint's path, but the endpoint must own it.
	At *url.URL
	// Header is taken over and changed.
	Header http.Header
	Body   *spool.Body
	// Progress, if it is set, counts the bytes of Body that have been read for sending.
	Progress *atomic.Int64
	// Harmless lets the transport resend by itself, and use old connections. It
	// also lets Do resend once, with a new token, after a 401.
	Harmless bool
	// Grant is from this endpoint's Authorize.
	Grant Grant
	// From is the agent's request, if any. A handler is told its host and connection,
	// and an upstream with preserve_host its host.
	From *http.Request
}

// Do sends a request once and follows no redirect. Its error has the mark of NotSent
// only if the upstream cannot have seen the request. The endpoint's credentials
// are masked in the response.
func (e *Endpoint) Do(ctx context.Context, r Request) (*http.Response, error) {
	response, sent, err := e.do(ctx, r)
	if !sent {
		err = NotSent(err)
	}
	return response, err
}

func (e *Endpoint) do(ctx context.Context, r Request) (response *http.Response, sent bool, err error) {
	if r.At != nil && !e.Owns(r.At) {
		return nil, false, errors.New("the URL is not the upstream's own")
	}
	response, sent, err = e.sendMasked(ctx, r)
	if err == nil && e.mcp {
		return e.refuseRedirect(r, response)
	}
	return response, sent, err
}

func (e *Endpoint) sendMasked(ctx context.Context, r Request) (response *http.Response, sent bool, err error) {
	if e.masker == nil {
		return e.send(ctx, r)
	}
	offerKnownCodings(r.Header)
	if e.tokens == nil {
		response, sent, err = e.send(ctx, r)
	} else {
		response, sent, err = e.sendWithToken(ctx, r)
	}
	if err == nil {
		mask(e.maskerFor(r.Grant), response)
	}
	return response, sent, err
}

func (e *Endpoint) sendWithToken(ctx context.Context, r Request) (response *http.Response, sent bool, err error) {
	l := r.Grant.loan
	if l == nil || l.from != e.tokens {
		return nil, false, errNoGrant
	}
	t := l.current()
	response, sent, err = e.sendAs(ctx, r, t)
	if err != nil || response.StatusCode != http.StatusUnauthorized || !r.Harmless {
		return response, sent, err
	}
	// The 401 stands if no token comes. It is read first, so that a slow token
	// endpoint cannot turn it into a time-out of the upstream's.
	_, _ = readAhead(response, maxRejection)
	if t = l.renew(ctx, t); t == nil {
		return response, true, nil
	}
	_ = response.Body.Close()
	r.Header = r.Header.Clone() // the transport may still be reading the first
	response, _, err = e.sendAs(ctx, r, t)
	return response, true, err
}

func (e *Endpoint) sendAs(ctx context.Context, r Request, t *token) (response *http.Response, sent bool, err error) {
	r.Header["Authorization"] = []string{"Bearer " + t.value.Reveal()}
	response, sent, err = e.send(ctx, r)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		e.tokens.drop(t)
	}
	return response, sent, err
}

func (e *Endpoint) send(ctx context.Context, r Request) (response *http.Response, sent bool, err error) {
	if e.local != nil {
		response, err = callHandler(e.local, e.build(r).WithContext(ctx), r.From)
		return response, !IsNotSent(err), err
	}
	if e.pool != nil && r.Body.Size() <= maxPooledBody {
		response, sent, err = e.pool.roundTrip(ctx, e.build(r), r.Harmless)
		return response, sent && !certificateRefused(err), err
	}
	// Only a connection that was never had proves that nothing was sent: a
	// failed write may have got through.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, transport := e.build(r).WithContext(ctx), e.reads
	if !r.Harmless {
		forbidResend(request)
		transport = e.writes
	}
	if e.command != nil {
		response, err = e.command.RoundTrip(request)
	} else {
		response, err = transport.RoundTrip(request)
	}
	return response, err == nil || connected.Load() && !certificateRefused(err), err
}

// Resolve returns the URL that a request goes to.
func (e *Endpoint) Resolve(path, query string) *url.URL {
	target := *e.URL
	target.RawPath, target.RawQuery = e.URL.EscapedPath()+path, e.withFixedQuery(query)
	target.Path, _ = url.PathUnescape(target.RawPath) // both parts were parsed before
	return &target
}

// withFixedQuery puts the endpoint's own query before a request's, which cannot change it.
// It comes first because servers stop reading at a # or after so many fields.
func (e *Endpoint) withFixedQuery(query string) string {
	fixed := e.URL.RawQuery
	if query = route.WithoutFields(query, fixed); fixed == "" || query == "" {
		return fixed + query
	}
	return fixed + "&" + query
}

func (e *Endpoint) build(r Request) *http.Request {
	request := &http.Request{Method: r.Method, URL: e.Resolve(r.Path, r.Query), Header: r.Header, Body: http.NoBody}
	if r.At != nil {
		request.URL.Path, request.URL.RawPath, request.URL.RawQuery = r.At.Path, r.At.RawPath, e.withFixedQuery(r.At.RawQuery)
	}
	if e.preserveHost && r.From != nil {
		keepHost(request, r.From.Host)
	}
	if r.Body.Size() > 0 {
		body := r.Body.Reader()
		if r.Progress != nil {
			body = countedReader{body, r.Progress}
		}
		request.Body, request.ContentLength = io.NopCloser(body), r.Body.Size()
	}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{""} // else Go names itself
	}
	for name, value := range e.headers {
		if name == "Host" {
			request.Host = value.Reveal()
		} else {
			r.Header[name] = []string{value.Reveal()}
		}
	}
	return request
}

type countedReader struct {
	from  io.Reader
	count *atomic.Int64
}

func (r countedReader) Read(b []byte) (int, error) {
	n, err := r.from.Read(b)
	r.count.Add(int64(n))
	return n, err
}

// forbidResend keeps http.Transport from sending a request again by itself when
// a reused connection dies. It does that to a request with no body if its method
// looks safe, or if it has an idempotency key under the canonical name.
func forbidResend(r *http.Request) {
	if r.Body != http.NoBody {
		return
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		// The transport finds this body empty, and sends none.
		r.Body = io.NopCloser(strings.NewReader(""))
		return
	}
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Header[name]; ok {
			delete(r.Header, name)
			r.Header[strings.ToLower(name)] = values
		}
	}
}

// certificateRefused recognises a handshake that failed on the upstream's side.
// In TLS 1.3 the client learns of that only when it reads the answer.
func certificateRefused(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate")
}
