package gateway

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
)

const policyRenewal = 10 * time.Minute

// keepPolicy stores a config's policy for as long as a record may name its version.
func (g *Gateway) keepPolicy(ctx context.Context, cfg *config.Config) error {
	return authz.KeepPolicy(ctx, g.store, g.keys, cfg.Policy, cfg.Audit.Retention+24*time.Hour)
}

func (g *Gateway) renewPolicy(ctx context.Context) {
	ticker := time.NewTicker(policyRenewal)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := g.keepPolicy(ctx, g.current.Load().Config); err != nil {
				g.log.Debug("could not renew the stored policy", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}
