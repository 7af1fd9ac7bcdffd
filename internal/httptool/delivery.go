package httptool

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// Store implements pipeline.Storable.
func (x *exchange) Store(stored *delivery.Call) (whyNot string) {
	p := &x.parser
	body, inMemory := p.body.raw.Bytes()
	if !inMemory {
		return "its body is too large to keep"
	}
	stored.Method, stored.Path, stored.Body, stored.Host, stored.Peer = p.r.Method, p.path, body, p.r.Host, httpio.Peer(p.r)
	if proxied := httpio.ProxiedOf(p.r); proxied != nil {
		stored.ProxyOrigin, stored.ProxyBase = proxied.Origin, proxied.Base
	}
	return ""
}

// storedCall is the pipeline.Target of a delivery. It reads the request as if it came now, and has no agent to answer.
type storedCall struct{ parser requestParser }

// Delivery returns the target that reads a stored call into c, which is from its Restore, and sends it.
func Delivery(cfg *config.Config, c *call.Call, stored *delivery.Call) pipeline.Target {
	u := cfg.Upstream(stored.Upstream)
	if u != nil && u.MCP != nil {
		u = nil
	}
	c.Path = cmp.Or(stored.Path, "/")
	return &storedCall{requestParser{r: storedRequest(c, stored), config: cfg, upstream: u, path: stored.Path, call: c}}
}

// storedRequest returns a request with all that the parser and the upstream read of the agent's own.
func storedRequest(c *call.Call, stored *delivery.Call) *http.Request {
	r := &http.Request{
		Method: stored.Method, URL: &url.URL{}, Host: stored.Host, RemoteAddr: stored.Peer, Header: c.Header,
		Body: io.NopCloser(bytes.NewReader(stored.Body)), ContentLength: int64(len(stored.Body)),
	}
	if stored.ProxyOrigin == "" {
		return r
	}
	if whole, err := url.Parse(stored.ProxyOrigin + stored.ProxyBase + stored.Path); err == nil { // the proxy has parsed it before
		r.URL = whole
	}
	return r.WithContext(httpio.WithProxied(context.Background(), &httpio.Proxied{Origin: stored.ProxyOrigin, Base: stored.ProxyBase}))
}

// Destination implements pipeline.Target.
func (x *storedCall) Destination() *config.Upstream { return x.parser.upstream }

// Parse implements pipeline.Target.
func (x *storedCall) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	p := &x.parser
	if most := p.config.Requests.MaxBody; p.r.ContentLength > most { // it would be spooled, and nothing would close its file
		return pipeline.Parsed{}, httpio.Unreadable(httpio.TooLarge{Limit: most})
	}
	key := c.Key
	tool, problem := p.describe()
	c.Key = key // the config may have taken its header out of the request
	return pipeline.Parsed{Tool: tool}, problem
}

// Send implements pipeline.Target.
func (x *storedCall) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	p := &x.parser
	s := &sender{
		limits: &p.config.Requests, call: p.call, tool: p.tool, path: p.path, body: p.body.raw, from: p.r,
		links: linkRewriter{r: p.r, config: p.config, upstream: p.upstream, path: p.path},
	}
	return s.Send(ctx, attempt)
}
