package redisstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// A digest is a 32-bit number in a set, toolgw:{S}:s:GROUP:LEVEL:BUCKET. Redis packs a set of numbers tightly only
// up to 512 members. So a digest has a choice of digestLevels sets, and joins the first that has room. Each
// level has 16 times as many buckets as the one before, which gives a group room for two billion digests.
const (
	digestLevels = 5
	digestsInSet = 500
	// longestTTL stands in for forever.
	longestTTL = 250 * 365 * 24 * time.Hour
)

// addDigestScript adds ARGV[1] to the first of KEYS that has it or has fewer than ARGV[2] members, and keeps that set
// for at least ARGV[3] milliseconds. Its first write needs no memory, so a full server lets it pass.
var addDigestScript = redis.NewScript(`
for level, set in ipairs(KEYS) do
  if level == #KEYS or redis.call('SCARD', set) < tonumber(ARGV[2]) or redis.call('SISMEMBER', set, ARGV[1]) == 1 then
    local ttl = string.format('%d', math.max(tonumber(ARGV[3]), redis.call('PTTL', set)))
    redis.call('PEXPIRE', set, ttl)
    redis.call('SADD', set, ARGV[1])
    redis.call('PEXPIRE', set, ttl)
    return {}
  end
end`)

// setsOf returns the number that stands for a digest, and the sets that may hold it.
func setsOf(d store.Digest) (member int32, sets []string) {
	sum := sha256.Sum256([]byte(d.Key))
	bucket := binary.BigEndian.Uint32(sum[4:])
	for level := range digestLevels {
		sets = append(sets, fmt.Sprintf("%ss:%s:%d:%d", prefixOf(d.Key), d.Group, level, bucket%(1<<(4*level))))
	}
	return int32(binary.BigEndian.Uint32(sum[:])), sets
}

// AddDigests implements store.Source. It is as durable as a commit.
func (s *Store) AddDigests(ctx context.Context, digests ...store.Digest) error {
	if len(digests) == 0 {
		return nil
	}
	runs := make([]*run, len(digests))
	for i, d := range digests {
		ttl := longestTTL
		if !d.Expires.IsZero() {
			ttl = min(max(d.Expires.Sub(s.Now()), 0), longestTTL) + store.StepMargin
		}
		member, sets := setsOf(d)
		runs[i] = &run{keys: sets, args: []any{member, digestsInSet, ttl.Milliseconds()}}
	}
	_, err := roundTrip(ctx, s.life, func(ctx context.Context) (struct{}, error) {
		s.servers.runAll(ctx, addDigestScript, runs, true)
		return struct{}{}, firstError(runs)
	})
	return err
}

// HasDigests implements store.Source.
func (s *Store) HasDigests(ctx context.Context, digests ...store.Digest) ([]bool, error) {
	if len(digests) == 0 {
		return nil, nil
	}
	return roundTrip(ctx, s.life, func(ctx context.Context) (has []bool, _ error) {
		pipeline := s.servers.client.Pipeline()
		var answers []*redis.BoolCmd
		for _, d := range digests {
			member, sets := setsOf(d)
			for _, set := range sets {
				answers = append(answers, pipeline.SIsMember(ctx, set, member))
			}
		}
		if _, err := pipeline.Exec(ctx); err != nil {
			return nil, err
		}
		for levels := range slices.Chunk(answers, digestLevels) {
			has = append(has, slices.ContainsFunc(levels, (*redis.BoolCmd).Val))
		}
		return has, nil
	})
}
