// Package store is the contract between the gateway and its back ends: embedded, redisstore
// and, for tests, memory.
//
// A back end only moves bytes. It keeps records that are updated by compare-and-swap, ordered
// indexes of those records, and append-only logs. Every rule about what the bytes mean is
// written once, in the packages above.
package store

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Store is a back end. It is safe for concurrent use, and concurrent commits share round trips
// and fsyncs. Every method returns promptly once its context ends, and has a time limit of its
// own in case the context never does.
type Store interface {
	// Get returns one record for each key. It is the zero Record if the key is absent or has
	// expired.
	Get(ctx context.Context, keys ...string) ([]Record, error)

	// Commit applies a batch in one round trip, waits until it is durable, and returns one
	// result for each write. The appends go first, and no write is applied unless they all
	// were. Each write then succeeds or conflicts on its own, and a conflict does not undo the
	// appends. How durable Redis is depends on its appendfsync.
	//
	// After an error, any part of the batch may have been applied. It is safe to send the
	// batch again, except that blind writes and appends without a position can take effect
	// twice.
	Commit(ctx context.Context, batch Batch) ([]Result, error)

	// Range lists the live records of an index by score, then by key. It
	// returns fewer than the limit only when there are no more.
	Range(ctx context.Context, index string, page Page) ([]Member, error)

	// Read lists the entries of a log by position. It returns fewer than the
	// limit only when there are no more.
	Read(ctx context.Context, log string, span Span) ([]Entry, error)

	// Entries returns the entry of a log at each position, or the zero Entry if it has none there.
	// It may stop early, at the latest after the entry that brings their data to EntriesBytes. It
	// always returns the first, so ask again for the rest.
	Entries(ctx context.Context, log string, at ...Position) ([]Entry, error)

	// Trim removes the entries before a position. A log that is left empty takes no space, and
	// accepts any position again.
	Trim(ctx context.Context, log string, before Position) error

	// Ping returns an error if the store cannot take a commit at present.
	Ping(ctx context.Context) error

	// Room returns ErrFull while the store has only the space left that it keeps in reserve.
	// Commits still succeed then, so the caller must take on no new work. It makes no round trip.
	Room() error

	// Spare returns Plenty until the store is nearly full, and then how many bytes are left before
	// Room fails. It makes no round trip.
	Spare() int64

	// Space returns the size of the store, or zero if that is not known. It makes no round trip.
	Space() Space

	// Loss says whether the store has lost writes that it had acknowledged. It makes no round
	// trip: every commit checks, and a shared store also checks in the background.
	Loss() Loss

	// Settle waits while Loss may be incomplete. That is so for a moment after a shared store's
	// server has changed, because only another process may know of the writes that are missing.
	Settle(ctx context.Context) error

	// Accept marks a loss as accepted, for every process. It does not cover a later loss.
	Accept(ctx context.Context, loss Loss) error

	// Now is the store's clock, which all gateways share. It never goes back, and on a shared
	// store it follows no step of any one machine's clock, so it may be far from the time of day.
	// It makes no round trip: a remote clock is tracked in the background.
	Now() time.Time

	// TimeOf returns what Now showed when this gateway's clock showed t. Do not work that out from
	// Now and time.Since: a pause between those two readings puts calls in the wrong order.
	TimeOf(t time.Time) time.Time

	// Skew is how far the wall clock of the store is ahead of this gateway's. It is only for
	// telling operators. It makes no round trip.
	Skew() time.Duration

	// Shared reports whether other processes can use the store at the same time.
	Shared() bool

	Close() error
}

// Plenty is what Spare returns while space is not short.
const Plenty = math.MaxInt64

// Space is how many bytes a store takes, and how many more it can take before it refuses new work. On a
// Redis Cluster it is that of the fullest primary.
type Space struct{ Used, Free int64 }

// ErrFull means that the store has no room for new work.
var ErrFull = errors.New("the store is full")

// Loss is what is known of a store's lost writes. The zero value means that none are known.
type Loss struct {
	// Found is when the latest loss was found. All processes come to agree on it.
	Found time.Time
	// Open is set until that loss is accepted.
	Open bool
	// Signs rises whenever this process sees a new sign of loss. What it read from the store
	// before may then be gone.
	Signs int
}

// Token identifies one write, and serves as the record's version. After a lost reply, a writer
// recognises its own write by the token. A writer with an outdated token cannot overwrite a
// newer record.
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
	// Time is when the record was written, by the store's clock, to the microsecond. It is
	// later than the times of all commits that had returned by then, and later than those of
	// the earlier writes in its batch. A Redis Cluster guarantees only the first of these, and
	// between gateways only to within a round trip.
	Time time.Time
}

// Exists reports whether the key held anything.
func (r Record) Exists() bool { return r.Token != Absent }

// Batch is the work of one commit.
type Batch struct {
	Appends []Append
	Writes  []Write
	// Lazy lets Commit return before the batch is durable. It is visible at once, and is durable once any
	// later commit that is not lazy has changed something. Only the embedded store makes use of that.
	Lazy bool
	// Derived says that the writes can be made again from other data, so losing them is no Loss.
	Derived bool
}

// Write replaces or deletes one record, together with its places in indexes.
type Write struct {
	Key string
	// If is the token that the record must have for the write to be applied. Absent means that
	// the record must not exist. If Blind is set, the write is applied whatever the token.
	If    Token
	Blind bool
	// Token becomes the record's token, or deletes the record if it is Absent. If the record
	// has this token already, the write is a repeat: it counts as applied and changes nothing.
	Token Token
	Value []byte
	// TTL is how long the record lives. Zero means forever. The space of an expired record is
	// freed. Redis measures it by its own wall clock; see StepMargin.
	TTL time.Duration
	// Join adds the record to indexes or moves it within them, and Leave takes
	// it out. Other indexes that hold it are unchanged.
	Join  []Place
	Leave []string
	// Last holds the write back until the batch's other writes have been made. It
	// matters on a Redis Cluster, where a failure can leave part of a batch applied.
	Last bool
}

// Place is a record's position in an index. Range never lists an expired record. Its places
// are deleted when Range next passes them, or at the latest when all the records of the index
// have expired.
type Place struct {
	Index string
	Score int64 // from 0 to 2^53, which holds a time in microseconds
}

// Result is what became of one write.
type Result struct {
	Applied bool
	// Current is set if the write was not applied. It is the record that the key holds instead
	// of the expected one.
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
	// Position is chosen by the store if it is zero. A log's only writer may choose it
	// instead. An entry at or before the end of the log then counts as a repeat, and is
	// dropped without an error.
	Position Position
	Data     []byte
}

// EntriesBytes bounds the answer to one call of Entries.
const EntriesBytes = 1 << 20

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
	// Confirmed makes the read fail unless a commit would succeed now. If commits wait for
	// Redis replicas, this prevents reading old data from a primary that has been replaced.
	Confirmed bool
}
