package index

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// A segment is a tree of records with three levels. The leaves hold its entries, in order. A directory holds
// the last entry of each of fanOut leaves. The head holds the names of the segment's chains, and the last
// entry of each directory. So three small reads find any term at any position, however often it occurs.
const (
	headLevel      = 'h'
	directoryLevel = 'd'
	leafLevel      = 'l'

	fanOut = 128
)

const (
	// recordFormat is the first byte of each record of a segment, before it is sealed.
	recordFormat = 1
	// maxRecords is the most records in one request to the store, which calls share with the index.
	maxRecords = 256
)

type segmentID uint64

// segment is what the manifest knows of one.
type segment struct {
	ID   segmentID      `json:"id"`
	Made store.Position `json:"made"`
	// Renew is when it must be written anew, because its records will soon expire. That time comes only if
	// the retention has been raised. Zero means never.
	Renew    store.Position `json:"renew,omitzero"`
	Postings int            `json:"postings,omitzero"`
	Leaves   int            `json:"leaves,omitzero"`
	// Oldest and Newest bound the positions in it.
	Oldest store.Position `json:"oldest,omitzero"`
	Newest store.Position `json:"newest,omitzero"`
}

// addresses lists all the records of the segment.
func (s *segment) addresses() []address {
	all := []address{{segment: s, level: headLevel}}
	for leaf := range s.Leaves {
		if leaf%fanOut == 0 {
			all = append(all, address{s, directoryLevel, leaf / fanOut})
		}
		all = append(all, address{s, leafLevel, leaf})
	}
	return all
}

// address names one record of a segment.
type address struct {
	segment *segment
	level   byte
	number  int
}

func (a address) key() string {
	return manifestKey + ":" + strconv.FormatUint(uint64(a.segment.ID), 36) + ":" + string(a.level) + strconv.Itoa(a.number)
}

// missingError means that a record of a segment is absent or damaged.
type missingError struct{ segment segment }

func (e missingError) Error() string { return "a record of the search index is missing" }

// records reads and writes the records of segments.
type records struct {
	store store.Store
	keys  *keyring.Keyring
}

func (r records) now() store.Position { return store.PositionAt(r.store.Now()) }

// get returns the contents of records, or a missingError.
func (r records) get(ctx context.Context, addresses []address) ([][]byte, error) {
	keys := make([]string, len(addresses))
	for i, a := range addresses {
		keys[i] = a.key()
	}
	stored, err := r.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(stored))
	for i, record := range stored {
		plain, err := r.keys.Unseal(keys[i], record.Value)
		if err != nil {
			return nil, missingError{*addresses[i].segment}
		}
		if len(plain) == 0 || plain[0] != recordFormat {
			return nil, fmt.Errorf("the record %s was stored by a newer toolgw", keys[i])
		}
		values[i] = plain[1:]
	}
	return values, nil
}

// put returns the write of a record.
func (r records) put(a address, value []byte, ttl time.Duration) store.Write {
	key := a.key()
	return store.Write{Key: key, Blind: true, Token: store.NewToken(), TTL: ttl, Value: r.keys.Seal(key, append([]byte{recordFormat}, value...))}
}

// remove deletes records.
func (r records) remove(ctx context.Context, addresses []address) error {
	for some := range slices.Chunk(addresses, maxRecords) {
		writes := make([]store.Write, len(some))
		for i, a := range some {
			writes[i] = store.Write{Key: a.key(), Blind: true}
		}
		if _, err := r.commit(ctx, writes...); err != nil {
			return err
		}
	}
	return nil
}

// commit makes writes that need not be durable, since the index can be made again from the log.
func (r records) commit(ctx context.Context, writes ...store.Write) ([]store.Result, error) {
	return r.store.Commit(ctx, store.Batch{Writes: writes, Lazy: true, Derived: true})
}
