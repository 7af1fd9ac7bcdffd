package forward

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/egress"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

const (
	// checkEvery is how often a passed connection looks for a new config, and whether it is idle.
	checkEvery = 500 * time.Millisecond
	// drainSilence is the silence after which a passed tunnel counts as idle at shutdown. It allows for
	// a pause in a stream, and for a host that acknowledges a request before it answers.
	drainSilence = 5 * time.Second
)

// The reasons for which the gateway cuts a passed connection, besides those of a call.Problem.
var (
	errIdle      = errors.New("it was idle")
	errShutdown  = errors.New("the gateway shut down")
	errForbidden = errors.New("the config no longer lets it pass")
)

// passes are the connections to other hosts that the proxy copies unread.
type passes struct {
	Options
	// open is read-locked by each pass. drain takes the write lock.
	open     sync.RWMutex
	draining atomic.Bool
	// lifetime ends when the passes that are left must be cut.
	lifetime context.Context
	cutAll   context.CancelFunc
}

func newPasses(o Options) *passes {
	lifetime, cutAll := context.WithCancel(context.Background())
	return &passes{Options: o, lifetime: lifetime, cutAll: cutAll}
}

func (ps *passes) drain(ctx context.Context) {
	ps.draining.Store(true)
	defer ps.cutAll()
	stop := context.AfterFunc(ctx, ps.cutAll)
	defer stop()
	ps.open.Lock()
	defer ps.open.Unlock()
}

// pass is one request that is passed, or one tunnel.
type pass struct {
	w       http.ResponseWriter
	r       *http.Request
	call    *call.Call
	address route.Address
	dialer  egress.Dialer
	latest  func() *pipeline.Pipeline
	passage *pipeline.Passage
	// begun is set once the passage has its first record.
	begun   bool
	traffic traffic
}

// tunnel passes a CONNECT, and request any other request.
func (ps *passes) tunnel(x *exchange) Next  { return ps.admit(x, (*pass).relayTunnel) }
func (ps *passes) request(x *exchange) Next { return ps.admit(x, (*pass).relayRequest) }

// admit lets a request pass, if its caller has access and has not used up its share. relay gets a
// context that ends when the pass must, and returns the fault that ended it, if any.
func (ps *passes) admit(x *exchange, relay func(*pass, context.Context) error) Next {
	c, problem := x.identify(nil)
	if problem != nil {
		return x.answer(c, problem)
	}
	passage, problem := pipeline.NewPassage(x.r.Context(), x.pipeline, c)
	if problem != nil {
		return x.answer(c, problem)
	}
	room := x.pipeline.NewRoom(c)
	if problem := room.Enter(limit.Streams); problem != nil {
		room.Close()
		return x.answer(c, problem)
	}
	if ps.draining.Load() || !ps.open.TryRLock() {
		room.Close()
		return x.answer(c, shuttingDown())
	}
	cfg := x.pipeline.Config
	p := &pass{w: x.w, r: x.r, call: c, address: x.address, dialer: ps.dialerFor(x), latest: ps.Latest, passage: passage}
	return Next{Relay: func() {
		defer ps.open.RUnlock()
		defer room.Close()
		ps.run(p, cfg, relay)
	}}
}

// run relays a pass that cfg has allowed, and records its end.
func (ps *passes) run(p *pass, cfg *config.Config, relay func(*pass, context.Context) error) {
	ctx, cut := context.WithCancelCause(context.WithoutCancel(p.r.Context()))
	defer cut(nil)
	// Like a stream, it also ends if the store is lost, since nobody can then tell who is revoked.
	stop := ps.Latest().Revocations.Watch(p.call, func(problem *call.Problem) { cut(errors.New(problem.Title())) })
	defer stop()
	p.traffic.note(true)
	go func() { cut(ps.watch(ctx, p, cfg)) }()

	var fault error
	defer func() { // relay panics too, if an answer breaks off
		if ctx.Err() != nil {
			fault = context.Cause(ctx)
		}
		if p.begun {
			p.passage.End(ctx, p.traffic.sent.Load(), p.traffic.received.Load(), fault)
		}
	}()
	fault = relay(p, ctx)
	if fault != nil && p.r.Method != http.MethodConnect {
		panic(http.ErrAbortHandler) // the client learns what it would without a proxy: that the connection broke
	}
}

// watch waits until a pass must be cut, and returns why. It returns nil if ctx ends first.
func (ps *passes) watch(ctx context.Context, p *pass, allowedBy *config.Config) error {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ps.lifetime.Done():
			return errShutdown
		case <-ctx.Done():
			return nil
		}
		if now := ps.Latest(); now.Config != allowedBy {
			if !p.isAllowed(ctx, now) {
				return errForbidden
			}
			allowedBy = now.Config
		}
		switch silence := p.traffic.silence(); {
		case silence > ps.Server.IdleTimeout:
			return errIdle
		// The bytes do not show whether a request is in flight, but one is unlikely if the host spoke last.
		case ps.draining.Load() && p.r.Method == http.MethodConnect && silence > drainSilence && !p.traffic.awaiting.Load():
			return errShutdown
		}
	}
}

// isAllowed reports whether a new config would open the same pass.
func (p *pass) isAllowed(ctx context.Context, now *pipeline.Pipeline) bool {
	proxy := now.Config.Proxy
	if proxy == nil || proxy.Others != config.OthersPass && !passesAsWebSocket(p.r, proxy) || proxy.UpstreamsAt(p.address) != nil {
		return false
	}
	_, problem := now.Authenticator.Authenticate(ctx, now.Config, p.call.Credential)
	return problem == nil || problem.Code != call.Unauthenticated
}

// begin stores the record without which no byte may be sent.
func (p *pass) begin(ctx context.Context) *call.Problem {
	problem := p.passage.Begin(ctx)
	p.begun = problem == nil
	return problem
}

// refuseDial answers a request whose host was not reached.
func (p *pass) refuseDial(err error) {
	problem := egress.Refused(err)
	if problem == nil {
		problem = call.Refusef(call.UpstreamUnreachable, "This call was not sent, because the gateway could not connect to %s.", p.address)
		problem.Cause = err
	}
	refuse(p.w, p.r, p.latest(), p.call, problem)
}

// traffic counts the bytes of a pass, in the directions that its host sees.
type traffic struct {
	sent, received atomic.Int64
	// last is when bytes last moved, and awaiting is set if they went to the host.
	last     atomic.Pointer[time.Time]
	awaiting atomic.Bool
}

func (t *traffic) note(toHost bool) {
	t.last.Store(new(time.Now()))
	t.awaiting.Store(toHost)
}

func (t *traffic) silence() time.Duration { return time.Since(*t.last.Load()) }

// countedConn is a connection to another host.
type countedConn struct {
	net.Conn
	traffic *traffic
}

func (c countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		c.traffic.received.Add(int64(n))
		c.traffic.note(false)
	}
	return n, err
}

func (c countedConn) Write(b []byte) (int, error) {
	c.traffic.note(true) // first, because the answer may be read before Write returns
	n, err := c.Conn.Write(b)
	c.traffic.sent.Add(int64(n))
	return n, err
}

func (c countedConn) CloseWrite() error { return closeWrite(c.Conn) }
