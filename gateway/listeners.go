package gateway

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool/forward"
)

const (
	// drainTime is how long reads and streams get to end at shutdown. It is below
	// the 30 seconds that Kubernetes allows. Writes get their whole time-out.
	drainTime = 20 * time.Second
	// idleTime is how long an idle connection is kept. It is longer than the idle time of
	// clients and load balancers, so that they close first, and never send on a connection
	// that the gateway is just closing.
	idleTime       = 11 * time.Minute
	maxHeaderBytes = 64 << 10
)

// listener is a bound socket and the HTTP server that answers on it.
type listener struct {
	socket net.Listener
	server *http.Server
	url    string
}

func (l listener) serve() error {
	if l.server.TLSConfig != nil {
		return l.server.ServeTLS(l.socket, "", "")
	}
	return l.server.Serve(l.socket)
}

// listeners are the sockets that a gateway has bound.
type listeners struct {
	// config returns the config that is in force.
	config func() *config.Config
	log    *slog.Logger
	all    []listener
	// agents is the URL of the agents' listener, once that is bound.
	agents atomic.Value
	// proxy has the connections that have become tunnels, which their servers no longer know of.
	proxy *forward.Proxy
}

func (ls *listeners) agentURL() string {
	url, _ := ls.agents.Load().(string)
	return url
}

// listen binds an address. tlsOf picks the listener's TLS settings out of a config.
func (ls *listeners) listen(address string, connections int64, tlsOf func(*config.Config) *tls.Config, handler http.Handler) (listener, error) {
	tlsConfig := ls.reloadableTLS(tlsOf)
	socket, url, err := bind(address, tlsConfig != nil)
	if err != nil {
		return listener{}, err
	}
	server := newServer(ls.config(), handler, ls.log)
	server.TLSConfig = tlsConfig
	socket = httpio.LimitConnections(server, httpio.RefuseSlowHeaders(server, socket), connections)
	l := listener{socket: socket, server: server, url: url}
	ls.all = append(ls.all, l)
	return l, nil
}

// newServer has no WriteTimeout, because a stream may never end. Each write sets its own deadline.
func newServer(cfg *config.Config, handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:                      handler,
		ReadTimeout:                  cfg.Requests.ReadTimeout,
		IdleTimeout:                  idleTime,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     newServerLog(log),
	}
}

// reloadableTLS returns TLS settings that use the current config at each handshake, so that a
// reload can replace a certificate. It returns nil if the listener has no TLS.
func (ls *listeners) reloadableTLS(tlsOf func(*config.Config) *tls.Config) *tls.Config {
	first := tlsOf(ls.config()).Clone()
	if first == nil {
		return nil
	}
	first.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		cfg := ls.config()
		current := tlsOf(cfg).Clone()
		current.NextProtos = []string{"h2", "http/1.1"}
		if cfg.Proxy != nil && tlsOf(cfg) == cfg.TLS { // Go's client offers HTTP/2 to a proxy, and then sends CONNECT in HTTP/1.1
			slices.Reverse(current.NextProtos)
		}
		return current, nil
	}
	return first
}

func bind(address string, secure bool) (socket net.Listener, url string, err error) {
	if path, ok := strings.CutPrefix(address, config.UnixPrefix); ok {
		socket, err = listenUnix(path)
		return socket, address, err
	}
	socket, err = net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	if secure {
		return socket, "https://" + socket.Addr().String(), nil
	}
	return socket, "http://" + socket.Addr().String(), nil
}

// serve starts all the servers. The channel gets the error of each one that stops.
func (ls *listeners) serve() <-chan error {
	stopped := make(chan error, len(ls.all))
	for _, l := range ls.all {
		go func() { stopped <- l.serve() }()
	}
	return stopped
}

// drain stops the servers and the tunnels, and gives their requests drainTime in all to end. The admin
// listener was bound last and so stops last, which lets /readyz report the shutdown meanwhile.
func (ls *listeners) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	var tunnels sync.WaitGroup
	tunnels.Go(func() { ls.proxy.Drain(ctx) })
	for _, l := range ls.all {
		if l.server.Shutdown(ctx) != nil {
			_ = l.server.Close()
		}
		tunnels.Wait()
	}
}

// close also drains the tunnels that were opened through a server of the user's own.
func (ls *listeners) close() {
	for _, l := range ls.all {
		_ = l.socket.Close() // it is already closed if its server ran
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	ls.proxy.Drain(ctx)
}
