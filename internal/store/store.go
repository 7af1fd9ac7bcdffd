// Package store is the contract between the gateway and its two back ends.
//
// A back end only moves bytes. It keeps records that are swapped by token,
// ordered indexes of those records, and append-only logs. Every rule about what
// the bytes mean is written once, in the packages above.
package store

import (
	"context"
	"math/rand/v2"
	"time"
)

// Store is safe for concurrent use, and concurrent commits share round trips
// and fsyncs. Every method returns promptly once its context ends, and in
// bounded time whatever the context.
type Store interface {
	// Get returns one record for each key. An absent or expired one is zero.
	Get(ctx context.Context, keys ...string) ([]Record, error)

	// Commit applies a batch in one round trip and returns, once it is durable,
	// one result for each write. Each write succeeds or conflicts on its own,
	// but none is applied unless all the appends were. Appends do not depend on
	// the writes. How durable Redis is depends on its appendfsync.
	//
	// An error never proves that nothing was applied. A batch may be sent again:
	// only its blind writes, and appends with no position, can take effect twice.
	Commit(ctx context.Context, batch Batch) ([]Result, error)

	// Range lists the live records of an index by score, then by key. It
	// returns fewer than the limit only when there are no more.
	Range(ctx context.Context, index string, page Page) ([]Member, error)

	// Read lists the entries of a log by position. It returns fewer than the
	// limit only when there are no more.
	Read(ctx context.Context, log string, span Span) ([]Entry, error)

	// Trim removes the entries before a position. A log left empty takes no
	// space, and forgets where it ended.
	Trim(ctx context.Context, log string, before Position) error

	// Ping fails while the store could not take a commit.
	Ping(ctx context.Context) error

	// Now is the store's clock, which all replicas share. It makes no round
	// trip: a remote clock is tracked in the background.
	Now() time.Time

	// Shared reports whether other processes can use the store at the same time.
	Shared() bool

	Close() error
}

// Token names one write. A writer recognises its own write by it after a lost
// reply, and a writer with an outdated token cannot overwrite a newer decision.
type Token uint64

// Absent is the token of a record that does not exist.
const Absent Token = 0

// NewToken returns a token that is not Absent. Tokens need to be unique, not
// secret.
func NewToken() Token { return Token(rand.Uint64() | 1) }

// Record is what a key holds.
type Record struct {
	Value []byte
	Token Token
	// Time is when it was written, by the store's clock, to the microsecond. It is
	// later than the times of all commits that had returned by then, and of the
	// earlier writes in its batch. A Redis Cluster keeps only the first promise, and
	// only as well as the clocks of its nodes agree.
	Time time.Time
}

// Exists reports whether the key held anything.
func (r Record) Exists() bool { return r.Token != Absent }

// Batch is the work of one commit.
type Batch struct {
	Appends []Append
	Writes  []Write
}

// Write replaces or deletes one record, together with its places in indexes.
type Write struct {
	Key string
	// If is the token that the record must have, unless Blind is set.
	If    Token
	Blind bool
	// Token becomes the record's token. A record that has it already counts as
	// applied and is left alone. Absent deletes the record.
	Token Token
	Value []byte
	// TTL is how long the record lives; zero is for good. Expiry frees its space.
	TTL time.Duration
	// Join adds the record to indexes or moves it within them, and Leave takes
	// it out. Other indexes that hold it are unchanged.
	Join  []Place
	Leave []string
	// Last holds the write back until the batch's other writes have been made. It
	// matters on a Redis Cluster, where a failure can leave part of a batch applied.
	Last bool
}

// Place is a record's position in an index. A record that expires leaves the
// indexes that its last write joined, at the latest when Range next passes it
// or when all their records have expired.
type Place struct {
	Index string
	Score int64 // from 0 to 2^53, which holds a time in microseconds
}

// Result is what became of one write.
type Result struct {
	Applied bool
	// Current is the record that was in the way of a write that was not applied.
	Current Record
}

// Page selects part of an index.
type Page struct {
	// After is the last member of the page before; zero starts at the beginning.
	After   Cursor
	Limit   int
	Reverse bool
}

// Cursor is a point in an index.
type Cursor struct {
	Score int64
	Key   string
}

// Member is a record as an index lists it.
type Member struct {
	Cursor
	Record
}

// Position orders a log. It is a time in microseconds, raised where needed to
// stay above the position before it, so a log can be searched and trimmed by
// time.
type Position int64

// PositionAt returns the position of an entry appended at t.
func PositionAt(t time.Time) Position { return Position(t.UnixMicro()) }

// Append adds an entry to the end of a log.
type Append struct {
	Log string
	// Position is chosen by the store when it is zero. A log's only writer may
	// choose it instead: an entry at or before the log's end is then taken for
	// a repeat, and dropped without error.
	Position Position
	Data     []byte
}

// Entry is one item of a log.
type Entry struct {
	Position Position
	Data     []byte
}

// Span selects part of a log.
type Span struct {
	// After excludes this position and all that come before it in the order of
	// reading; zero excludes nothing.
	After   Position
	Limit   int
	Reverse bool
	// Wait is how long a forward read that finds nothing waits for an append.
	// The wait ends at once, with an error, when the store is lost.
	Wait time.Duration
	// Confirmed fails the read unless a commit would be confirmed now. Where commits
	// wait for replicas, that keeps it from a primary that has been replaced.
	Confirmed bool
}
