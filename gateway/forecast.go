package gateway

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/store/forecast"
)

// newForecast returns what warns of a store that is filling.
func (g *Gateway) newForecast(cfg *config.Config) *forecast.Watcher {
	o := forecast.Options{
		Store: g.resources.store, Log: g.log, Announce: g.notifyStoreFilling,
		Retention: func() time.Duration { return cfg.Audit.Retention },
		Oldest:    func(ctx context.Context) (time.Time, error) { return g.shared.Audit.Oldest(ctx) },
	}
	switch {
	case cfg.Store.Redis.IsZero():
		o.Advice = "give its disk more space or shorten audit.retention"
	case g.resources.history == nil:
		o.Advice = "set history.postgres, give Redis more memory or shorten audit.retention"
	default:
		o.Advice = "make sure that history is moving to PostgreSQL, give Redis more memory or shorten dedupe.window"
		o.Retention, o.Oldest = g.liveRetention, nil
	}
	return forecast.New(o)
}

// liveRetention returns for how long Redis keeps what it is given, if its history has a PostgreSQL to move to.
func (g *Gateway) liveRetention() (longest time.Duration) {
	cfg := g.snapshots.config()
	if g.resources.history.Trouble() != nil {
		return cfg.Audit.Retention
	}
	for _, u := range cfg.Upstreams {
		longest = max(longest, u.LongestWindow)
	}
	return max(longest, 24*time.Hour) // the default window, which also holds for hosts that the config does not list
}

func (g *Gateway) notifyStoreFilling(ctx context.Context, summary string) error {
	return g.shared.Notifier.Send(ctx, notify.StoreFilling, "", notify.Data{ID: time.Now().UTC().Format(time.RFC3339), Summary: summary})
}
