package gateway

import (
	"context"
	"log/slog"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
)

func openStore(ctx context.Context, cfg config.Store, log *slog.Logger) (store.Store, error) {
	s, err := openRealStore(ctx, cfg, log)
	return pipeline.FaultyStore{Store: s}, err
}
