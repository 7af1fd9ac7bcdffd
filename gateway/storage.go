package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/redisstore"
)

func openStore(ctx context.Context, cfg config.Store, log *slog.Logger) (store.Store, error) {
	if cfg.Redis.IsZero() {
		return embedded.Open(cfg.Dir, log)
	}
	return redisstore.Open(ctx, cfg.Redis.Reveal(), redisstore.Options{
		AllowEviction: cfg.AllowEviction, Replicas: cfg.Replicas, TLS: cfg.TLS, Log: log,
	})
}

// openKeyring uses the config's secrets, or else the one in the store's folder,
// which it makes for a new store.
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

type stdout struct{ io.Writer }

func (stdout) Close() error { return nil }

func openAuditFile(path string) (io.WriteCloser, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return stdout{os.Stdout}, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("audit.file: %w", err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("audit.file: %w", err)
	}
	return file, nil
}
