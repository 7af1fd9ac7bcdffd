package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// RestoreKeys gives a Redis that has no keyring the database's copy. Call it before the keyring is opened, which
// would make new keys. It does nothing if PostgreSQL is away.
func (s *Store) RestoreKeys(ctx context.Context) error {
	if !s.link.configured {
		return nil
	}
	if keys, err := keyring.Export(ctx, s.Store); err != nil || keys != nil {
		return err
	}
	_, kept, err := s.db.Owner().Load(ctx)
	if err != nil || kept == nil {
		return refusedStart(err)
	}
	if err = keyring.Import(ctx, s.Store, kept, s.options.Secrets); errors.Is(err, keyring.ErrWrongSecret) {
		return refusedStart(ErrForeign)
	}
	return err
}

// Start links Redis and the database, once the keyring is open. It returns an error if the gateway must not
// start, which is not so when PostgreSQL is away.
func (s *Store) Start(ctx context.Context, logs Logs) error {
	state, err := s.link.redis.load(ctx)
	if err != nil {
		return err
	}
	s.link.atStart = state.token
	s.link.relist = func(ctx context.Context) error { return s.relist(ctx, logs) }
	err = s.link.sync(ctx)
	if errors.Is(err, store.ErrHistoryAway) {
		s.trouble.Store(&err)
	}
	return refusedStart(err)
}

// refusedStart returns nil unless err is a mistake in the config that waiting cannot mend.
func refusedStart(err error) error {
	switch {
	case errors.Is(err, store.ErrHistoryNotConfigured):
		return errors.New("this store's history has moved to PostgreSQL, and the config has no history.postgres; " +
			"set it, or first run `toolgw store detach` on a gateway that has it, to give that history up")
	case errors.Is(err, ErrForeign):
		return fmt.Errorf("history.postgres: %w; name an empty database, or configure that secret", ErrForeign)
	case errors.Is(err, postgres.ErrNewerSchema):
		return fmt.Errorf("history.postgres: %w; upgrade this gateway", err)
	}
	return nil
}
