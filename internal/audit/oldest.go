package audit

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Oldest returns when the oldest record was stored, on the store's clock, or the zero time if there is none. It
// takes a round trip for each chain.
func (l *Log) Oldest(ctx context.Context) (oldest time.Time, _ error) {
	r, err := l.chains.loadRegistry(ctx)
	if err != nil {
		return oldest, err
	}
	for chain := range r.Chains {
		first, err := l.store.Read(ctx, logName(chain), store.Span{Limit: 1})
		if err != nil {
			return time.Time{}, err
		}
		for _, e := range first {
			if at := time.UnixMicro(int64(e.Position)); oldest.IsZero() || at.Before(oldest) {
				oldest = at
			}
		}
	}
	return oldest, nil
}
