package gateway

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/toolgw/toolgw/internal/admin"
	"github.com/toolgw/toolgw/internal/bridge"
	"github.com/toolgw/toolgw/internal/config"
)

// ServeStdio is Listen and Serve for a gateway opened with a Command. It speaks MCP
// to one client on in and out, until in or ctx ends, and binds only the admin
// listener. Before it reads, it calls ready with that listener's URL and the
// store's folder, which is empty with Redis. Call Close after it.
func (g *Gateway) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, ready func(adminURL, dir string)) error {
	cfg := g.current.Load().Config
	adminURL, err := g.listen(cfg.Admin.Listen, adminTLS, g.AdminHandler())
	if err != nil {
		return fmt.Errorf("admin.listen: %w", err)
	}
	l := g.listeners[len(g.listeners)-1]
	go func() { _ = l.serve() }() // until it is closed
	defer func() { _ = l.server.Close() }()

	if dir := cfg.Store.Dir; dir != "" {
		if err := os.WriteFile(admin.AddressFile(dir), []byte(adminURL+"\n"), 0o600); err != nil {
			return fmt.Errorf("leaving the admin API's address: %w", err)
		}
	}
	// The address goes as soon as the client does, which tells a successor to wait
	// for this store and not to take another.
	leave := sync.OnceFunc(func() { forgetAddress(cfg) })
	defer leave()
	ready(adminURL, cfg.Store.Dir)
	return bridge.Serve(ctx, g.Handler(), in, out, cfg.Requests.MaxBody, leave)
}

// forgetAddress also clears up after a gateway that was killed.
func forgetAddress(cfg *config.Config) {
	if cfg.Store.Dir != "" {
		_ = os.Remove(admin.AddressFile(cfg.Store.Dir)) // mostly there is none
	}
}
