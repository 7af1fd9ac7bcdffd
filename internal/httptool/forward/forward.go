// Package forward makes the agents' listener a forward proxy, for agents whose URLs cannot be changed.
//
// It is one more way into the pipeline, and has no rules for calls of its own. A client names a URL
// in its request line, or asks for a tunnel with CONNECT. The proxy ends the TLS in a tunnel, and
// serves the requests in it as if each had its whole URL and the tunnel's credential. Receive then
// finds the upstream by that URL, and the gateway hands the request to that upstream's adapter.
//
// A host that no upstream names is refused, handed back to the gateway to be guarded, or passed: its
// bytes are then copied unread. A host that has an upstream is never passed, because its server may
// offer the same tools at another path.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/egress"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool/forward/ca"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// Options are the parts of a gateway that its forward proxy uses.
type Options struct {
	// Server serves the requests in tunnels, and its handler must lead back to Receive. It has the
	// bounds of the agents' listener, and has not been started. Its IdleTimeout also ends a passed
	// connection that is silent.
	Server *http.Server
	CA     *ca.Authority
	// Latest returns the pipeline of the config that is in force.
	Latest func() *pipeline.Pipeline
	// Dialer returns what connects to other hosts under a config.
	Dialer func(*config.Config) egress.Dialer
	// SignIn returns what serves a request of a client's sign-in at an MCP upstream's host, or nil if
	// the request is none.
	SignIn func(*http.Request, *pipeline.Pipeline, *config.Upstream) http.HandlerFunc
	Log    *slog.Logger
}

func (o Options) dialerFor(x *exchange) egress.Dialer {
	dialer := o.Dialer(x.pipeline.Config)
	dialer.Local = egress.IsLocal(x.r)
	return dialer
}

// Proxy is a gateway's forward proxy. It outlives a config, as its tunnels do.
type Proxy struct {
	tunnels       *tunnels
	passes        *passes
	signInHandler func(*http.Request, *pipeline.Pipeline, *config.Upstream) http.HandlerFunc
}

// New returns a proxy, which must be drained when it is no longer needed.
func New(o Options) *Proxy {
	return &Proxy{tunnels: startTunnels(o), passes: newPasses(o), signInHandler: o.SignIn}
}

// Drain closes the idle tunnels, takes no new ones, and waits for the others to end. When ctx ends,
// it cuts them. It may be called again.
func (p *Proxy) Drain(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { p.tunnels.drain(ctx) })
	p.passes.drain(ctx)
	both.Wait()
}

// Takes reports whether a request is for the forward proxy, and not for the gateway's own paths.
func Takes(r *http.Request, cfg *config.Config) bool {
	if tunnelOf(r) != nil || httpio.ProxiedOf(r) != nil { // the second was handed over by another replica
		return true
	}
	if cfg.Proxy == nil {
		return false
	}
	if r.Method == http.MethodConnect {
		return true
	}
	if r.URL.Host == "" && !isAbsoluteInHTTP2(r) {
		return false
	}
	u := targetOf(r)
	if address, err := route.AddressOf(u); err == nil && cfg.Proxy.UpstreamsAt(address) != nil {
		return true
	}
	return !httpio.NamesGateway(r, u, cfg)
}

// isAbsoluteInHTTP2 reports whether a request asks an HTTP/2 proxy for an http URL. That protocol has
// no form of its own for it, so only the credential tells. For an https URL, clients send CONNECT.
func isAbsoluteInHTTP2(r *http.Request) bool {
	return r.ProtoMajor == 2 && r.Header[httpio.ProxyAuthorization] != nil
}

// targetOf returns the scheme and host that a request names. The scheme of a CONNECT is empty.
func targetOf(r *http.Request) *url.URL {
	if r.URL.Scheme == "" && r.Method != http.MethodConnect {
		return &url.URL{Scheme: "http", Host: r.Host}
	}
	return &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host}
}

// Next is what is left to do for a request that Receive has seen. It is zero if the request has had
// its answer.
type Next struct {
	// Request is set for a call that the gateway must serve. It is marked as httpio.Proxied. Upstream
	// is nil if the call's host is to be guarded, and otherwise Path is the part below its URL.
	Request  *http.Request
	Upstream *config.Upstream
	Path     string
	// Relay is set for a tunnel, and for a request that is passed. It answers, and may last long. It
	// must be called, and does not use the pipeline that Receive was given.
	Relay func()
}

// Receive decides about a request that Takes has accepted. Its refusals are audited.
func (p *Proxy) Receive(w http.ResponseWriter, r *http.Request, pl *pipeline.Pipeline) Next {
	x, problem := newExchange(w, r, pl)
	switch {
	case problem != nil:
		x.closeTunnel()
		return x.refuse(problem)
	case r.Method == http.MethodConnect:
		return p.connect(x)
	}
	cfg := pl.Config
	path := httpio.EscapedPath(x.r)
	if p.signIn(x, path) {
		return Next{}
	}
	upstream, below, err := cfg.Proxy.Match(x.r.URL, x.address, path)
	switch {
	case err == nil:
		x.proxied.Base = path[:len(path)-len(below)]
		return x.handOn(upstream, below)
	case !errors.Is(err, config.ErrOutside):
		return x.refuse(httpio.BadRequest(err))
	case passesAsWebSocket(x.r, cfg.Proxy) && cfg.Proxy.UpstreamsAt(x.address) == nil:
		return p.passes.request(x)
	case cfg.Proxy.Others == config.OthersGuard:
		return x.handOn(nil, path)
	case cfg.Proxy.UpstreamsAt(x.address) != nil:
		return x.refuse(egress.NotAllowed("its path lies outside the url of every upstream on " + x.address.String() +
			". An operator can add an upstream for it"))
	case cfg.Proxy.Others == config.OthersPass && x.tunnel == nil:
		return p.passes.request(x)
	case cfg.Proxy.Others == config.OthersPass:
		x.closeTunnel()
		return x.refuse(outdatedTunnel())
	default:
		return x.refuse(unlisted(x.address))
	}
}

// passesAsWebSocket reports whether a request opens a WebSocket, and the config lets those pass. Only a
// GET without a body counts, so that no write escapes the guard by asking for an upgrade.
func passesAsWebSocket(r *http.Request, proxy *config.Proxy) bool {
	return proxy.PassWebSockets && r.Method == http.MethodGet && r.ContentLength == 0 && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// connect decides what becomes of a CONNECT.
func (p *Proxy) connect(x *exchange) Next {
	cfg := x.pipeline.Config
	upstreams := cfg.Proxy.UpstreamsAt(x.address)
	switch {
	case upstreams != nil:
		return p.tunnels.open(x, upstreams)
	case httpio.NamesGateway(x.r, &url.URL{Scheme: "https", Host: x.address.String()}, cfg):
		return x.refuse(egress.NotAllowed("it asks for a tunnel to the gateway itself. To call the gateway's own address, put its host in NO_PROXY"))
	case cfg.Proxy.Others == config.OthersGuard:
		// Each call's dial is checked too. This only spares the client a tunnel that can lead nowhere.
		if problem := egress.Refused(p.tunnels.dialerFor(x).Check(x.r.Context(), x.address.String())); problem != nil {
			return x.refuse(problem)
		}
		return p.tunnels.open(x, nil)
	case cfg.Proxy.Others == config.OthersPass:
		return p.passes.tunnel(x)
	default:
		return x.refuse(unlisted(x.address))
	}
}

func unlisted(address route.Address) *call.Problem {
	return egress.NotAllowed("no upstream of this gateway is at " + address.String() + ". An operator can add one, or set `proxy.others`")
}

// outdatedTunnel returns the problem of a request in a tunnel that the config in force would not open.
func outdatedTunnel() *call.Problem {
	return call.Refuse(call.Unavailable, "This call was not sent, because the gateway's config has changed since its tunnel was opened. "+
		"Send the same call again, on a new connection.")
}

func shuttingDown() *call.Problem {
	return call.Refuse(call.Unavailable, "This call was not sent, because the gateway is shutting down. Wait a moment and send the same call again.")
}
