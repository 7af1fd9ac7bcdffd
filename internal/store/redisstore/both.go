package redisstore

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// ReadAndGet implements store.BothReader. On a Cluster, the nodes that hold the keys are asked side by side.
func (s *Store) ReadAndGet(ctx context.Context, log string, after store.Position, limit int, keys ...string) ([]store.Entry, []store.Record, error) {
	if limit < 1 {
		return nil, nil, store.ErrLimit
	}
	pipeline := s.servers.client.Pipeline()
	read := pipeline.XRangeN(ctx, logKey(log), "("+entryID(max(after, 0)), "+", int64(limit))
	stored := make([]string, len(keys))
	for i, key := range keys {
		stored[i] = recordKey(key)
	}
	var gets []*redis.SliceCmd
	for some := range slices.Chunk(stored, s.servers.keysPerGet()) {
		gets = append(gets, pipeline.MGet(ctx, some...))
	}
	if _, err := roundTrip(ctx, s.life, pipeline.Exec); err != nil {
		return nil, nil, err
	}
	var records []store.Record
	for _, get := range gets {
		rows, err := decodeRows(get.Val())
		if err != nil {
			return nil, nil, err
		}
		for _, r := range rows {
			records = append(records, r.Record)
		}
	}
	if len(records) != len(keys) {
		return nil, nil, errReply
	}
	entries, err := decodeEntries(read.Result())
	return entries, records, err
}

// keysPerGet is how many keys one MGET may name. Those of a sharded store may be in different slots.
func (s *servers) keysPerGet() int {
	if s.sharded {
		return 1
	}
	return maxBatchCalls
}
