package store

import (
	"context"
	"iter"
	"time"
)

// Movable names the records and indexes of one feature that move to PostgreSQL. Redis forgets a record that has
// moved. So such a record is never deleted or swapped, and every write of it names all its places.
type Movable struct {
	Records []RecordKind
	// Indexes has the prefixes of the indexes that list those records, and no others.
	Indexes []string
}

// RecordKind describes the movable records whose keys have one prefix.
type RecordKind struct {
	Prefix string
	// CreateOnly is set if a key is written only when it is absent. Such a write succeeds again once the record has
	// moved, but readers go on seeing the earliest. For other kinds they see the latest.
	CreateOnly bool
	// Rewritten is set if one key is written many times, so that its outdated versions are worth deleting.
	Rewritten bool
	// Group, if it is set and returns a name, makes Redis keep a digest of the key when the record moves. Whoever
	// finds neither the record nor its digest need not ask PostgreSQL. The digests of a group expire together.
	Group func(key string) string
}

// Placed is a record with all that a store knows of it.
type Placed struct {
	Key string
	Record
	Places []Place
	// Expires is on the store's clock. It is zero for a record that lives forever.
	Expires time.Time
}

// Digest stands for a key in a group, and takes about four bytes of a store.
type Digest struct {
	Group, Key string
	// Expires is how long AddDigests has it kept at least. Zero means forever.
	Expires time.Time
}

// Source is a store that records can be moved out of.
type Source interface {
	// Inspect is Get, with the places and the expiry of each record. For a record that is replaced
	// meanwhile, those may belong to the newer version.
	Inspect(ctx context.Context, keys ...string) ([]Placed, error)

	// Keys yields the keys of the records that have one of some prefixes. It goes through the whole store, about
	// a thousand keys for each page, so a page may be empty. A key may come twice. An error is the last thing it yields.
	Keys(ctx context.Context, prefixes ...string) iter.Seq2[[]string, error]

	// AddDigests stores digests, even while the store is full.
	AddDigests(ctx context.Context, digests ...Digest) error

	// HasDigests reports whether each digest is stored. It is wrong for less than one absent digest in a million.
	HasDigests(ctx context.Context, digests ...Digest) ([]bool, error)
}
