package redisstore

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// scanCount is how many keys one SCAN looks at.
const scanCount = 1000

// PTTL answers with these for a key that is absent, and for one that never expires.
const (
	ttlAbsent  = -2
	ttlForever = -1
)

var _ store.Source = (*Store)(nil)

// Inspect implements store.Source. It bypasses the batcher, where it would delay the reads of waiting calls.
func (s *Store) Inspect(ctx context.Context, keys ...string) ([]store.Placed, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	stored := make([]string, len(keys))
	for i, key := range keys {
		stored[i] = recordKey(key)
	}
	return roundTrip(ctx, s.life, func(ctx context.Context) ([]store.Placed, error) {
		values, err := s.servers.fetch(ctx, stored)
		if err != nil {
			return nil, err
		}
		rows, err := decodeRows(values)
		if err != nil {
			return nil, err
		}
		return s.locate(ctx, keys, rows)
	})
}

// locate adds their places and expiries to the rows of some keys. A record that has gone since is absent.
func (s *Store) locate(ctx context.Context, keys []string, rows []row) ([]store.Placed, error) {
	pipeline := s.servers.client.Pipeline()
	scores, ttls := make([]map[string]*redis.FloatCmd, len(rows)), make([]*redis.DurationCmd, len(rows))
	for i, r := range rows {
		if !r.Exists() {
			continue
		}
		scores[i] = map[string]*redis.FloatCmd{}
		for index, rest, ok := cutSized(r.indexes); ok; index, rest, ok = cutSized(rest) {
			scores[i][string(index)] = pipeline.ZScore(ctx, prefixOf(keys[i])+"i:"+string(index), keys[i])
		}
		ttls[i] = pipeline.PTTL(ctx, recordKey(keys[i]))
	}
	commands, err := pipeline.Exec(ctx)
	// Exec returns only the first error, which may be that of a missing place.
	for i := 0; errors.Is(err, redis.Nil) && i < len(commands); i++ {
		if failure := commands[i].Err(); failure != nil {
			err = failure
		}
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	placed, now := make([]store.Placed, len(rows)), s.Now()
	for i, r := range rows {
		p := &placed[i]
		p.Key = keys[i]
		if !r.Exists() || ttls[i].Val() == ttlAbsent {
			continue
		}
		p.Record = r.Record
		if ttl := ttls[i].Val(); ttl != ttlForever {
			p.Expires = now.Add(max(ttl, time.Millisecond))
		}
		for index, score := range scores[i] {
			if score.Err() == nil {
				p.Places = append(p.Places, store.Place{Index: index, Score: int64(score.Val())})
			}
		}
	}
	return placed, nil
}

// Keys implements store.Source. It may miss the keys of a slot that moves meanwhile.
func (s *Store) Keys(ctx context.Context, prefixes ...string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		primaries, err := s.servers.listPrimaries(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		pattern := scanPattern(prefixes)
		for _, primary := range primaries {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				scan, err := roundTrip(ctx, s.life, func(ctx context.Context) (*redis.ScanCmd, error) {
					scan := primary.Scan(ctx, cursor, pattern, scanCount)
					return scan, scan.Err()
				})
				if err != nil {
					yield(nil, err)
					return
				}
				var found []string
				if found, cursor = scan.Val(); !yield(keysWith(found, prefixes), nil) {
					return
				}
			}
		}
	}
}

func (s *servers) listPrimaries(ctx context.Context) ([]*redis.Client, error) {
	var mu sync.Mutex
	var primaries []*redis.Client
	err := s.eachPrimary(ctx, func(_ context.Context, primary *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		primaries = append(primaries, primary)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return primaries, nil
}

// scanPattern returns a pattern for the records that have one of some prefixes. A pattern has no alternatives, so it
// lists the bytes that may come at each position. It lets a few other records through.
func scanPattern(prefixes []string) string {
	pattern := []byte("toolgw:{*}:r:")
	for at := 0; len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(p string) bool { return len(p) <= at }); at++ {
		pattern = append(pattern, '[')
		for _, prefix := range prefixes {
			pattern = append(pattern, '\\', prefix[at])
		}
		pattern = append(pattern, ']')
	}
	return string(pattern) + "*"
}

// keysWith takes keys of Redis, and returns the keys of the records among them that have one of some prefixes.
func keysWith(stored, prefixes []string) (keys []string) {
	for _, name := range stored {
		_, rest, _ := strings.Cut(name, "}:")
		key, isRecord := strings.CutPrefix(rest, "r:")
		if isRecord && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			keys = append(keys, key)
		}
	}
	return keys
}
