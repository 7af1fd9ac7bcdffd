package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/bridge"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store"
)

// ServeStdio is Listen and Serve for a gateway opened with a Command. It speaks MCP
// to one client on in and out, until in or ctx ends, and binds only the admin
// listener. Before it reads, it calls ready with that listener's URL and the
// store's folder, which is empty with Redis. Call Close after it.
func (g *Gateway) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, ready func(adminURL, dir string)) error {
	cfg := g.current.Load().Config
	handler, err := g.folderHandler(ctx)
	if err != nil {
		return err
	}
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
	return bridge.Serve(ctx, handler, in, out, cfg.Requests.MaxBody, leave)
}

// firstFolderKey holds the working folder of the first wrapper that used a store.
const firstFolderKey = "stdio/folder"

// folderHandler keeps the actions of working folders apart in a store that they share. The
// first folder goes unnamed, so it has the actions that were stored with no folder.
func (g *Gateway) folderHandler(ctx context.Context) (http.Handler, error) {
	folder, err := bridge.WorkingFolder()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(folder)) // not keyed, so that it outlasts a new secret
	first, err := store.Swap(ctx, g.store, store.Write{Key: firstFolderKey, Token: store.NewToken(), Value: digest[:]})
	if err != nil {
		return nil, fmt.Errorf("noting the working folder in the store: %w", err)
	}
	if first.Applied || bytes.Equal(first.Current.Value, digest[:]) {
		return g.Handler(), nil
	}
	return proxy.InFolder(folder, g.Handler()), nil
}

// forgetAddress also clears up after a gateway that was killed.
func forgetAddress(cfg *config.Config) {
	if cfg.Store.Dir != "" {
		_ = os.Remove(admin.AddressFile(cfg.Store.Dir)) // mostly there is none
	}
}
