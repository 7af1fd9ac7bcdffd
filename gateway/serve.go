package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/egress"
)

// Listen binds the agents' and the admin listener, and returns their URLs, or
// unix:PATH for a Unix socket. Call it once, before Serve.
func (g *Gateway) Listen() (agentURL, adminURL string, err error) {
	cfg := g.snapshots.config()
	agents, err := g.listeners.listen(cfg.Listen, g.connections.agents, agentTLS, g.Handler())
	if err != nil {
		return "", "", fmt.Errorf("listen: %w", err)
	}
	g.listeners.agents.Store(agents.url)
	operators, err := g.listeners.listen(cfg.Admin.Listen, g.connections.operators, adminTLS, g.AdminHandler())
	if err != nil {
		return "", "", fmt.Errorf("admin.listen: %w", err)
	}
	return agents.url, operators.url, nil
}

func agentTLS(cfg *config.Config) *tls.Config { return cfg.TLS }
func adminTLS(cfg *config.Config) *tls.Config { return cfg.Admin.TLS }

// Serve answers on both listeners until ctx ends. It then takes no more calls,
// and lets those in flight finish. Call Close after it.
func (g *Gateway) Serve(ctx context.Context) error {
	if len(g.listeners.all) == 0 {
		return errors.New("gateway: Serve was called before Listen")
	}
	for _, l := range g.listeners.all {
		defer egress.Listening(l.socket.Addr().String())()
	}
	stopped := g.listeners.serve()
	var err error
	select {
	case <-ctx.Done():
	case err = <-stopped:
	}
	g.shutdown.begin()
	g.listeners.drain(context.WithoutCancel(ctx))
	return err
}
