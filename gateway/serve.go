package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
)

const (
	// drainTime is how long reads and streams get to end at shutdown. It is below
	// the 30 seconds that Kubernetes allows. Writes get their whole time-out.
	drainTime = 20 * time.Second
	// idleTime is longer than that of clients and load balancers, so that they
	// close an idle connection first.
	idleTime       = 11 * time.Minute
	maxHeaderBytes = 64 << 10
)

type listener struct {
	net.Listener
	server *http.Server
}

// Listen binds the agents' and the admin listener, and returns their URLs, or
// unix:PATH for a Unix socket. Call it once, before Serve.
func (g *Gateway) Listen() (agentURL, adminURL string, err error) {
	cfg := g.current.Load().Config
	if agentURL, err = g.listen(cfg.Listen, agentTLS, g.Handler()); err != nil {
		return "", "", fmt.Errorf("listen: %w", err)
	}
	if adminURL, err = g.listen(cfg.Admin.Listen, adminTLS, g.AdminHandler()); err != nil {
		return "", "", fmt.Errorf("admin.listen: %w", err)
	}
	return agentURL, adminURL, nil
}

func agentTLS(cfg *config.Config) *tls.Config { return cfg.TLS }
func adminTLS(cfg *config.Config) *tls.Config { return cfg.Admin.TLS }

// reloadable returns TLS settings that follow the current config, or nil for none.
func (g *Gateway) reloadable(tlsOf func(*config.Config) *tls.Config) *tls.Config {
	first := tlsOf(g.current.Load().Config).Clone()
	if first != nil {
		first.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			current := tlsOf(g.current.Load().Config).Clone()
			current.NextProtos = []string{"h2", "http/1.1"}
			return current, nil
		}
	}
	return first
}

func bind(address string, secure bool) (socket net.Listener, url string, err error) {
	if path, ok := strings.CutPrefix(address, config.UnixPrefix); ok {
		socket, err = listenUnix(path)
		return socket, address, err
	}
	if socket, err = net.Listen("tcp", address); err != nil {
		return nil, "", err
	}
	if secure {
		return socket, "https://" + socket.Addr().String(), nil
	}
	return socket, "http://" + socket.Addr().String(), nil
}

func (g *Gateway) listen(address string, tlsOf func(*config.Config) *tls.Config, handler http.Handler) (string, error) {
	tlsConfig := g.reloadable(tlsOf)
	socket, url, err := bind(address, tlsConfig != nil)
	if err != nil {
		return "", err
	}
	// There is no WriteTimeout, as a stream may be endless: each write has its own.
	server := &http.Server{
		Handler:                      handler,
		TLSConfig:                    tlsConfig,
		ReadTimeout:                  g.current.Load().Config.Requests.ReadTimeout,
		IdleTimeout:                  idleTime,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
	socket = httpio.LimitConnections(server, httpio.RefuseSlowHeaders(server, socket), g.current.Load().Config.Requests.MaxConnections)
	g.listeners = append(g.listeners, listener{socket, server})
	return url, nil
}

// Serve answers on both listeners until ctx ends. It then takes no more calls,
// and lets those in flight finish. Call Close after it.
func (g *Gateway) Serve(ctx context.Context) error {
	if len(g.listeners) == 0 {
		return errors.New("gateway: Serve was called before Listen")
	}
	failed := make(chan error, len(g.listeners))
	for _, l := range g.listeners {
		go func() { failed <- l.serve() }()
	}
	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	g.draining.Store(true)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	for _, l := range g.listeners { // the admin listener last, to report the drain
		if l.server.Shutdown(drain) != nil {
			_ = l.server.Close()
		}
	}
	return err
}

func (l listener) serve() error {
	if l.server.TLSConfig != nil {
		return l.server.ServeTLS(l.Listener, "", "")
	}
	return l.server.Serve(l.Listener)
}
