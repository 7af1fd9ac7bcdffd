package history

import (
	"context"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
)

// Answers is the archive of the answers that are kept for later launches.
type Answers struct {
	postgres.Answers
	store *Store
}

// Answers returns the store's archive of kept answers.
func (s *Store) Answers() Answers { return Answers{postgres.Answers{DB: s.db}, s} }

// Put adds records to their scopes. Once it has succeeded, they may be removed from Redis.
func (a Answers) Put(ctx context.Context, byScope map[string][]store.Member) error {
	if err := a.Answers.Put(ctx, byScope); err != nil {
		return err
	}
	return a.store.Confirm(ctx)
}
