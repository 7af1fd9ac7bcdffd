package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/loss"
)

// newLossGuard connects the guard of the store to the parts that have something to write back.
func (g *Gateway) newLossGuard(cfg config.Store) *loss.Guard {
	r := g.resources
	return loss.New(loss.Options{
		Store: r.store, Continue: cfg.ContinueOnLoss, Log: g.log, Announce: g.notifyStoreLost,
		WriteKeys: func(ctx context.Context) error { return r.keys.WriteBack(ctx, r.store, r.secrets) },
		WriteBack: func(ctx context.Context) error {
			policies := policyKeeper{store: r.store, keys: r.keys}
			return errors.Join(g.shared.Revocations.WriteBack(ctx), policies.keep(ctx, g.snapshots.config()))
		},
	})
}

func (g *Gateway) notifyStoreLost(ctx context.Context, lost store.Loss) error {
	notice := notify.Data{
		ID: lost.Found.UTC().Format(time.RFC3339Nano), Command: "toolgw store accept",
		Summary: "The gateway's store has lost data, so a retry of an earlier write could be sent again.",
	}
	if !g.shared.Loss.Continue {
		notice.Summary += " Writes are refused until an operator accepts that."
	}
	return g.shared.Notifier.Send(ctx, notify.StoreLost, "", notice)
}
