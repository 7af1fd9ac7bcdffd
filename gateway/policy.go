package gateway

import (
	"context"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// policyRenewal is how often the policy in force is stored again, so that it does not expire.
const policyRenewal = 10 * time.Minute

// policyKeeper stores the text of each version of the policy. Audit records name only the
// version, and an operator looks its text up in the store.
type policyKeeper struct {
	store store.Store
	keys  *keyring.Keyring
}

// keep stores a config's policy for a day longer than the audit records that are written now.
func (k policyKeeper) keep(ctx context.Context, cfg *config.Config) error {
	return authz.KeepPolicy(ctx, k.store, k.keys, cfg.Policy, cfg.Audit.Retention+24*time.Hour)
}

// renew keeps the current config's policy in the store until ctx ends.
func (k policyKeeper) renew(ctx context.Context, current func() *config.Config, log *slog.Logger) {
	ticker := time.NewTicker(policyRenewal)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := k.keep(ctx, current()); err != nil {
				log.Debug("could not renew the stored policy", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}
