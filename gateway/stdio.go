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
	"time"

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
	cfg := g.snapshots.config()
	handler, err := g.folderHandler(ctx)
	if err != nil {
		return err
	}
	l, err := g.listeners.listen(cfg.Admin.Listen, g.connections.operators, adminTLS, g.AdminHandler())
	if err != nil {
		return fmt.Errorf("admin.listen: %w", err)
	}
	go func() { _ = l.serve() }() // until it is closed
	defer func() { _ = l.server.Close() }()

	if dir := cfg.Store.Dir; dir != "" {
		if err := os.WriteFile(admin.AddressFile(dir), []byte(l.url+"\n"), 0o600); err != nil {
			return fmt.Errorf("leaving the admin API's address: %w", err)
		}
	}
	// The address file is removed as soon as the client leaves. A gateway that starts meanwhile
	// then knows that this one is ending, and waits for its store instead of opening another.
	serving, stop := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	if cfg.Store.ShareDir {
		keeper.Go(func() { keepAddressFile(serving, cfg.Store.Dir, l.url) })
	}
	leave := sync.OnceFunc(func() { stop(); keeper.Wait(); removeAddressFile(cfg) })
	defer leave()
	ready(l.url, cfg.Store.Dir)
	return bridge.Serve(ctx, handler, in, out, cfg.Requests.MaxBody, leave)
}

// firstFolderKey holds a digest of the working folder of the first stdio gateway to use a store.
const firstFolderKey = "stdio/folder"

// folderHandler returns the agents' handler for this working folder. Gateways in several folders
// may share a store, and equal calls from two folders are two actions. The first folder to use
// the store is not added to its calls, so it still finds actions that were stored without one.
func (g *Gateway) folderHandler(ctx context.Context) (http.Handler, error) {
	folder, err := bridge.WorkingFolder()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(folder)) // a keyed hash would change with the secret
	first, err := store.Swap(ctx, g.resources.store, store.Write{Key: firstFolderKey, Token: store.NewToken(), Value: digest[:]})
	if err != nil {
		return nil, fmt.Errorf("noting the working folder in the store: %w", err)
	}
	if first.Applied || bytes.Equal(first.Current.Value, digest[:]) {
		return g.Handler(), nil
	}
	return proxy.InFolder(folder, g.Handler()), nil
}

// keepAddressFile writes the address file again whenever another gateway on the store has removed it, until ctx ends.
func keepAddressFile(ctx context.Context, dir, url string) {
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		if _, err := os.Stat(admin.AddressFile(dir)); err != nil {
			_ = os.WriteFile(admin.AddressFile(dir), []byte(url+"\n"), 0o600) // it is tried again
		}
	}
}

// removeAddressFile removes the file in which ServeStdio leaves the admin URL.
func removeAddressFile(cfg *config.Config) {
	if cfg.Store.Dir != "" {
		_ = os.Remove(admin.AddressFile(cfg.Store.Dir)) // usually there is none
	}
}
