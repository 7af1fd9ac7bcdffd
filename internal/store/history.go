package store

import "errors"

// ErrHistoryAway means that a read needs what has been moved to PostgreSQL, and cannot get it at present.
// A caller must not take it for "there is nothing".
var ErrHistoryAway = errors.New("the history in PostgreSQL cannot be read")
