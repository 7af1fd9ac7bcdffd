package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
)

const (
	// watchInterval is how often the config's files are read. A change counts once two
	// readings agree, so that a file is not taken while it is being written.
	watchInterval = time.Second
	// reloadTime bounds each of a reload's waits for the store.
	reloadTime = 5 * time.Second
)

var errStore = errors.New("the store did not take the new policy")

// reloads is locked from the reading of a config until it is in force, so that an
// older reading never replaces a newer one.
type reloads struct {
	sync.Mutex
	// tried are the files as they were at the last reload, good or bad.
	tried config.Sources
	// owed is set if that reload failed only for want of the store.
	owed bool
}

// Reload reads the config again. Calls in flight finish under the old one. After an
// error the old one stays in force. The outcome is logged and audited. A gateway
// also reloads by itself when one of its config's files changes.
func (g *Gateway) Reload(ctx context.Context) error {
	return g.unlessClosing(func() error {
		if err := g.canReload(); err != nil {
			return g.recordReload(ctx, "asked for", err)
		}
		return g.recordReload(ctx, "asked for", g.take(ctx, g.options.load()))
	})
}

// unlessClosing runs one reload at a time, and none once the drain has begun.
func (g *Gateway) unlessClosing(reload func() error) error {
	if g.draining.Load() || !g.serving.TryRLock() {
		return errClosed
	}
	defer g.serving.RUnlock()
	g.reloads.Lock()
	defer g.reloads.Unlock()
	return reload()
}

func (g *Gateway) canReload() error {
	if g.options.ConfigFile == "" || len(g.options.Command) > 0 {
		return errors.New("only a gateway that serves a config file can reload")
	}
	if path := g.current.Load().Config.Sources.Spent(); path != "" {
		return fmt.Errorf("%s is not a regular file, so it cannot be read again", path)
	}
	return nil
}

// watchConfig reloads when a file of the config has changed, until ctx ends.
func (g *Gateway) watchConfig(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var previous config.Sources
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		_ = g.unlessClosing(func() error { // the outcome is logged
			previous = g.reloadIfSettled(ctx, previous)
			return nil
		})
	}
}

// reloadIfSettled takes a changed config if it reads as it did the previous time, and
// otherwise returns how it reads now.
func (g *Gateway) reloadIfSettled(ctx context.Context, previous config.Sources) config.Sources {
	if g.canReload() != nil || !g.reloads.owed && !g.reloads.tried.Changed() {
		return nil
	}
	r := g.options.load()
	if !maps.Equal(r.sources, previous) {
		return r.sources
	}
	reported := g.reloads.owed && maps.Equal(r.sources, g.reloads.tried)
	if err := g.take(ctx, r); err == nil || !reported {
		_ = g.recordReload(ctx, "a file changed", err)
	}
	return nil
}

// take puts a reading in force, if it is fit for that.
func (g *Gateway) take(ctx context.Context, r reading) error {
	err := r.err
	if err == nil {
		err = g.replaceConfig(ctx, r.config)
	}
	g.reloads.tried, g.reloads.owed = r.sources, errors.Is(err, errStore)
	return err
}

func (g *Gateway) replaceConfig(ctx context.Context, cfg *config.Config) error {
	old := g.current.Load()
	kept := keepFixed(cfg, old.Config)
	// The new listener may be what makes anonymous calls safe.
	if cfg.Auth.Anonymous && !old.Config.Auth.Anonymous && (slices.Contains(kept, "listen") || slices.Contains(kept, "tls")) {
		return errors.New("auth.anonymous is turned on along with a change to listen or tls, which needs a restart")
	}
	ctx, cancel := context.WithTimeout(ctx, reloadTime)
	defer cancel()
	if err := g.keepPolicy(ctx, cfg); err != nil {
		return fmt.Errorf("%w: %w", errStore, err)
	}
	for _, warning := range cfg.Warnings {
		g.log.Warn(warning)
	}
	if len(kept) > 0 {
		g.log.Warn("some changes take effect only after a restart", "keys", strings.Join(kept, ", "))
	}
	g.putInForce(g.newSnapshot(cfg, old))
	return nil
}

// recordReload logs and audits how a reload ended, and returns its error.
func (g *Gateway) recordReload(ctx context.Context, reason string, err error) error {
	g.shared.Metrics.Reloaded(err == nil)
	s := g.current.Load()
	operation := audit.Operation{Operator: "gateway", Command: "reload", Target: "policy " + s.Config.Policy.Version, Reason: reason}
	if err != nil {
		operation.Refused = s.Redactor.Text(err.Error())
		g.log.Error("the config was not reloaded; the old one stays in force", "error", operation.Refused)
	} else {
		g.log.Info("the config was reloaded", "policy_version", s.Config.Policy.Version)
	}
	ctx, cancel := context.WithTimeout(ctx, reloadTime)
	defer cancel()
	record := audit.Record{ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(), Operation: &operation}
	_, _ = s.Audit.Append(ctx, record) // it stays queued
	return err
}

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
	differs("store", a.Dir == b.Dir && equal(a.Redis, b.Redis) && a.Lease == b.Lease && a.Replicas == b.Replicas &&
		a.AllowEviction == b.AllowEviction && (a.TLS == nil) == (b.TLS == nil))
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
