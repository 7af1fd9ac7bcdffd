package redisstore

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	stored, bytes := make([]string, len(keys)), 0
	for i, key := range keys {
		stored[i] = recordKey(key)
		bytes += len(stored[i])
	}
	rows, err := s.gets.do(ctx, stored, bytes)
	if err != nil {
		return nil, err
	}
	records := make([]store.Record, len(rows))
	for i, r := range rows {
		records[i] = r.Record
	}
	return records, nil
}

func (s *Store) sendGets(ctx context.Context, gets [][]string) ([]reply[[]row], error) {
	keys := slices.Concat(gets...)
	values, err := s.servers.fetch(ctx, keys)
	if err != nil {
		return nil, err
	}
	if len(values) != len(keys) {
		return nil, errReply
	}
	replies := make([]reply[[]row], len(gets))
	for i, get := range gets {
		replies[i].value, replies[i].err = decodeRows(values[:len(get)])
		values = values[len(get):]
	}
	return replies, nil
}

// fetch returns the value of each key, or nil for an absent one. On a sharded store it sends
// one command for each key, which works even while their slots are being moved.
func (s *servers) fetch(ctx context.Context, keys []string) ([]any, error) {
	if !s.sharded {
		return s.client.MGet(ctx, keys...).Result()
	}
	pipeline, gets := s.client.Pipeline(), make([]*redis.SliceCmd, len(keys))
	for i, key := range keys {
		gets[i] = pipeline.MGet(ctx, key)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	var values []any
	for _, get := range gets {
		values = append(values, get.Val()...)
	}
	if len(values) != len(keys) {
		return nil, errReply
	}
	return values, nil
}

func decodeRows(values []any) (rows []row, err error) {
	rows = make([]row, len(values))
	for i, value := range values {
		stored, _ := value.(string) // nil when absent
		if rows[i], err = decodeRow(stored); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
