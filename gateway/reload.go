package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/secret"
)

// watchInterval is how often the config's files are read. A change counts once two
// readings agree, so that a file is not taken while it is being written.
const watchInterval = time.Second

// Reload reads the config again. Calls in flight finish under the old one. After an
// error the old one stays in force. The outcome is logged and audited. A gateway
// also reloads by itself when one of its config's files changes.
func (g *Gateway) Reload(ctx context.Context) error { return g.reload(ctx, "asked for") }

func (g *Gateway) reload(ctx context.Context, reason string) error {
	if !g.serving.TryRLock() {
		return errClosed
	}
	defer g.serving.RUnlock()
	g.reloading.Lock()
	defer g.reloading.Unlock()

	err := g.replaceConfig(ctx)
	s := g.current.Load()
	operation := audit.Operation{Operator: "gateway", Command: "reload", Target: "policy " + s.Config.Policy.Version, Reason: reason}
	if err != nil {
		operation.Refused = s.Redactor.Text(err.Error())
		g.log.Error("the config was not reloaded; the old one stays in force", "error", operation.Refused)
	} else {
		g.log.Info("the config was reloaded", "policy_version", s.Config.Policy.Version)
	}
	record := audit.Record{ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(), Operation: &operation}
	_, _ = s.Audit.Append(ctx, record) // it stays queued
	return err
}

func (g *Gateway) replaceConfig(ctx context.Context) error {
	if g.options.ConfigFile == "" || len(g.options.Command) > 0 {
		return errors.New("only a gateway that serves a config file can reload")
	}
	cfg, err := g.options.load()
	if err != nil {
		return err
	}
	old := g.current.Load()
	kept := keepFixed(cfg, old.Config)
	if err := g.keepPolicy(ctx, cfg); err != nil {
		return errors.Join(errStore, err)
	}
	for _, warning := range cfg.Warnings {
		g.log.Warn(warning)
	}
	if len(kept) > 0 {
		g.log.Warn("some changes take effect only after a restart", "keys", strings.Join(kept, ", "))
	}
	next := g.newSnapshot(cfg, old)
	g.current.Store(next)
	if next.Authenticator != old.Authenticator {
		old.Authenticator.Close()
	}
	g.workers.Go(old.retire)
	return nil
}

var errStore = errors.New("the store did not take the new policy")

// keepFixed gives next the old values of what a running gateway cannot change, and
// returns the keys that differed.
func keepFixed(next, old *config.Config) (keys []string) {
	differs := func(key string, same bool) bool {
		if !same {
			keys = append(keys, key)
		}
		return !same
	}
	equal := func(a, b secret.Text) bool { return a.Reveal() == b.Reveal() }
	a, b := next.Store, old.Store
	differs("store", a.Dir == b.Dir && equal(a.Redis, b.Redis) && a.Lease == b.Lease && a.Replicas == b.Replicas)
	differs("secret", slices.EqualFunc(next.Secrets, old.Secrets, equal))
	differs("listen", next.Listen == old.Listen)
	differs("admin.listen", next.Admin.Listen == old.Admin.Listen)
	differs("audit.retention", next.Audit.Retention == old.Audit.Retention)
	differs("audit.file", next.Audit.File == old.Audit.File)
	differs("requests.read_timeout", next.Requests.ReadTimeout == old.Requests.ReadTimeout)
	differs("requests.max_connections", next.Requests.MaxConnections == old.Requests.MaxConnections)
	next.Requests.MaxConnections = old.Requests.MaxConnections
	next.Store, next.Secrets, next.Listen, next.Admin.Listen = old.Store, old.Secrets, old.Listen, old.Admin.Listen
	next.Audit.Retention, next.Audit.File, next.Requests.ReadTimeout = old.Audit.Retention, old.Audit.File, old.Requests.ReadTimeout
	if differs("tls", (next.TLS == nil) == (old.TLS == nil)) {
		next.TLS = old.TLS
	}
	if differs("admin.tls", (next.Admin.TLS == nil) == (old.Admin.TLS == nil)) {
		next.Admin.TLS = old.Admin.TLS
	}
	return keys
}

// watchConfig reloads when a file of the config has changed, until ctx ends.
func (g *Gateway) watchConfig(ctx context.Context) {
	if len(g.options.Command) > 0 {
		return
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var previous, refused config.Sources
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		loaded := g.current.Load().Config.Sources
		now := loaded.Again()
		if maps.Equal(now, loaded) {
			refused = nil
		} else if maps.Equal(now, previous) && !maps.Equal(now, refused) {
			if err := g.reload(ctx, "a file changed"); err != nil && !errors.Is(err, errStore) {
				refused = now
			}
		}
		previous = now
	}
}
