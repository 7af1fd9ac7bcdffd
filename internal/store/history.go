package store

import (
	"context"
	"errors"
	"time"
)

// ErrHistoryAway means that a read needs what has been moved to PostgreSQL, and cannot get it at present.
// A caller must not take it for "there is nothing".
var ErrHistoryAway = errors.New("the history in PostgreSQL cannot be read")

// ErrHistoryNotConfigured comes with ErrHistoryAway on a gateway that has no database, once others have one.
var ErrHistoryNotConfigured = errors.New("this gateway's config has no history.postgres")

// WithHistory is a store whose history may have moved to PostgreSQL.
type WithHistory interface {
	// CheckHistory returns ErrHistoryAway if a read of what has moved would fail now.
	CheckHistory(ctx context.Context) error
	// HistoryLost returns when a part of the history was last lost or given up, on the store's clock, or the
	// zero time. It makes no round trip.
	HistoryLost() time.Time
	// AcceptHistoryLoss makes every gateway go on with a database that has lost history. It reports false if
	// there was no such loss.
	AcceptHistoryLoss(ctx context.Context) (bool, error)
	// DetachHistory gives up what has moved, and makes every gateway use Redis alone. It reports false if no
	// database was attached.
	DetachHistory(ctx context.Context) (bool, error)
}

// HistoryOf returns the history of any store. That of a store which moves nothing is always there, and whole.
func HistoryOf(s Store) WithHistory {
	if history, ok := s.(WithHistory); ok {
		return history
	}
	return unmoved{}
}

type unmoved struct{}

func (unmoved) CheckHistory(context.Context) error              { return nil }
func (unmoved) HistoryLost() time.Time                          { return time.Time{} }
func (unmoved) AcceptHistoryLoss(context.Context) (bool, error) { return false, nil }
func (unmoved) DetachHistory(context.Context) (bool, error)     { return false, nil }
