package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/egress"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/store/shared"
)

// resources are what a gateway opens once and keeps until Close.
type resources struct {
	store store.Store
	// records is the same as store if that is Redis, and nil otherwise.
	records *history.Records
	// history is what records wraps if the config names a PostgreSQL, and nil otherwise.
	history *history.Store
	keys    *keyring.Keyring
	// secrets are those that keys was made from.
	secrets   []secret.Text
	tracer    *telemetry.Tracer // nil when tracing is off
	auditFile io.WriteCloser    // nil unless the config sets audit.file
	// forgetAddress ends what egress.Listening began. It is nil without the key proxy.
	forgetAddress func()
}

// openResources also stores the config's policy, so that it is there before any call names it.
// After an error nothing is left open.
func openResources(ctx context.Context, cfg *config.Config, log *slog.Logger) (resources, error) {
	s, err := openStore(ctx, cfg.Store, log)
	if err != nil {
		return resources{}, err
	}
	r := resources{store: s}
	if cfg.Proxy != nil { // the proxy variables may name this gateway, which makes requests before it listens
		r.forgetAddress = egress.Listening(cfg.Listen)
	}
	fail := func(err error) (resources, error) { return resources{}, errors.Join(err, r.close()) }

	if err := r.openHistory(ctx, cfg, log); err != nil {
		return fail(err)
	}
	r.keys, r.secrets, err = openKeyring(ctx, s, cfg)
	if err != nil {
		return fail(err)
	}
	if err := r.startHistory(ctx); err != nil {
		return fail(err)
	}
	policies := policyKeeper{store: s, keys: r.keys}
	if err := policies.keep(ctx, cfg); err != nil {
		return fail(err)
	}
	r.tracer, err = telemetry.NewTracer(ctx, log)
	if err != nil {
		return fail(err)
	}
	r.auditFile, err = openAuditFile(cfg.Audit.File, log)
	if err != nil {
		return fail(err)
	}
	return r, nil
}

func (r resources) close() error {
	if r.forgetAddress != nil {
		r.forgetAddress()
	}
	err := r.store.Close()
	r.tracer.Close()
	if r.auditFile != nil {
		err = errors.Join(err, r.auditFile.Close())
	}
	return err
}

func openStore(ctx context.Context, cfg config.Store, log *slog.Logger) (store.Store, error) {
	if cfg.Redis.IsZero() && cfg.ShareDir {
		return shared.Open(ctx, cfg.Dir, log)
	}
	if cfg.Redis.IsZero() {
		return embedded.Open(cfg.Dir, log)
	}
	opts := redisstore.Options{AllowEviction: cfg.AllowEviction, Replicas: cfg.Replicas, TLS: cfg.TLS, Log: log}
	if cfg.FollowReplicas {
		opts.Replicas = redisstore.FollowReplicas
	}
	return redisstore.Open(ctx, cfg.Redis.Reveal(), opts)
}

// openKeyring uses the config's secrets. If there are none it uses the secret file in the store's
// folder, and creates that file if it is missing.
func openKeyring(ctx context.Context, s store.Store, cfg *config.Config) (*keyring.Keyring, []secret.Text, error) {
	if len(cfg.Secrets) > 0 {
		keys, err := keyring.Open(ctx, s, cfg.Secrets)
		return keys, cfg.Secrets, err
	}
	dir := cfg.Store.Dir
	kept, err := keyring.ReadSecret(dir)
	made := errors.Is(err, fs.ErrNotExist)
	if made {
		kept, err = keyring.MakeSecret(dir)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the store's secret: %w", err)
	}
	secrets := []secret.Text{kept}
	keys, err := keyring.Open(ctx, s, secrets)
	if made && errors.Is(err, keyring.ErrWrongSecret) {
		err = fmt.Errorf("the store in %s was written with a secret that is neither in the config nor in that folder", dir)
		return nil, nil, errors.Join(err, os.Remove(keyring.SecretFile(dir)))
	}
	return keys, secrets, err
}

// stdout is standard output as an audit file. Closing it does nothing.
type stdout struct{ io.Writer }

func (stdout) Close() error { return nil }

func openAuditFile(path string, log *slog.Logger) (io.WriteCloser, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return stdout{os.Stdout}, nil
	}
	file, err := audit.OpenFile(path, log)
	if err != nil {
		return nil, fmt.Errorf("audit.file: %w", err)
	}
	return file, nil
}
