package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// maxPooledBody is the largest request that the pool sends. Up to this size a socket
// takes it whole, so that a server that answers before it has read cannot stall it.
const maxPooledBody = 32 << 10

// pool sends a request and reads its answer on the caller's own goroutine, which
// costs much less than http.Transport's two for each connection. Large bodies, and
// all that goes through a proxy, are left to that.
type pool struct {
	address string
	tls     *tls.Config // nil for plain HTTP

	mu     sync.Mutex
	idle   []*conn // the longest idle first
	reaper *time.Timer
	closed bool
}

// newPool returns nil where a pool cannot serve.
func newPool(base *url.URL, tlsConfig *tls.Config) *pool {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: base})
	if !canPeek || proxy != nil || err != nil || base.Scheme != "http" && base.Scheme != "https" || !isASCII(base.Host) {
		return nil
	}
	p, port := &pool{}, "80"
	if base.Scheme == "https" {
		if p.tls, port = tlsConfig.Clone(), "443"; p.tls.ServerName == "" {
			p.tls.ServerName = base.Hostname()
		}
	}
	if base.Port() != "" {
		port = base.Port()
	}
	p.address = net.JoinHostPort(base.Hostname(), port)
	return p
}

func isASCII(s string) bool {
	return !slices.ContainsFunc([]byte(s), func(b byte) bool { return b >= 0x80 })
}

// roundTrip sends r once, or again only if it is a harmless GET whose reused
// connection died without a word. sent is as for Endpoint.Do.
func (p *pool) roundTrip(ctx context.Context, r *http.Request, harmless bool) (response *http.Response, sent bool, err error) {
	keep := writeIdleTime
	if harmless {
		keep = readIdleTime
	}
	longestIdle := keep
	for c := p.take(longestIdle); ; c = p.take(longestIdle) {
		if ctx.Err() != nil {
			p.put(c)
			return nil, sent, context.Cause(ctx)
		}
		reused := c != nil
		if !reused {
			if c, err = p.dial(ctx); err != nil {
				return nil, sent, err
			}
		}
		c.keep = keep
		var written bool
		if response, written, err = c.exchange(ctx, r, reused); err == nil {
			return response, true, nil
		}
		sent = sent || written
		again := harmless && r.Method == http.MethodGet && r.Body == http.NoBody && !c.heard()
		if !reused || written && !again {
			return nil, sent, err
		}
		if written {
			longestIdle = 0 // once, on a new connection
		}
	}
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	stream := socket
	raw, err := socket.(*net.TCPConn).SyscallConn()
	if err == nil && p.tls != nil {
		secure := tls.Client(socket, p.tls)
		stream, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return newConn(p, socket, raw, stream), nil
}

// take returns the connection that was used last, or nil if that was too long ago.
func (p *pool) take(longestIdle time.Duration) *conn {
	p.mu.Lock()
	var c *conn
	if n := len(p.idle); n > 0 {
		c, p.idle[n-1], p.idle = p.idle[n-1], nil, p.idle[:n-1]
	}
	p.mu.Unlock()
	if c != nil && time.Since(c.idleSince) >= longestIdle {
		c.close()
		return nil
	}
	return c
}

// put keeps a connection, which may be nil, for another request.
func (p *pool) put(c *conn) {
	if c == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		c.close()
		return
	}
	if p.idle = append(p.idle, c); p.reaper == nil {
		p.reaper = time.AfterFunc(reapInterval, p.reap)
	}
}

func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		stale := p.closed || time.Since(c.idleSince) >= c.keep || !c.quiet()
		if stale {
			c.close()
		}
		return stale
	})
	if p.reaper = nil; len(p.idle) > 0 {
		p.reaper = time.AfterFunc(reapInterval, p.reap)
	}
}

// close ends the idle connections, and each of the others once it is idle.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.reap()
}
