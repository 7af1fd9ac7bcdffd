package redisstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// maxBlock is the longest that one XREAD blocks. A longer wait takes several, so that a hung
// server is noticed within timeout.
const maxBlock = timeout / 4

// trimScript deletes a stream that it has emptied. Redis would otherwise keep the stream and
// its last id.
var trimScript = redis.NewScript(`
redis.call('XTRIM', KEYS[1], 'MINID', ARGV[1])
if redis.call('XLEN', KEYS[1]) == 0 then redis.call('DEL', KEYS[1]) end
return 1`)

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	if span.Limit < 1 {
		return nil, store.ErrLimit
	}
	if span.Confirmed {
		if err := s.confirm(ctx, log); err != nil {
			return nil, err
		}
	}
	if span.Wait <= 0 || span.Reverse {
		return s.read(ctx, log, span)
	}
	deadline := time.Now().Add(span.Wait)
	for {
		// To XREAD, zero would mean to block forever.
		block := min(max(time.Until(deadline), time.Millisecond), maxBlock)
		entries, err := s.readBlocking(ctx, log, span, block)
		if err != nil || len(entries) > 0 || !time.Now().Before(deadline) {
			return entries, err
		}
	}
}

// confirm makes an empty commit on the primary that holds a log, if commits wait for replicas.
func (s *Store) confirm(ctx context.Context, log string) error {
	if !s.servers.primaries.waitsForAny() {
		return nil
	}
	if s.servers.sharded {
		return s.committer.checkIn(ctx, 0, shardOf(log))
	}
	return s.committer.checkIn(ctx, 0, whole)
}

func (s *Store) read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	if span.Reverse && span.After < 0 {
		return nil, nil
	}
	return roundTrip(ctx, s.life, func(ctx context.Context) ([]store.Entry, error) {
		after := "(" + entryID(max(span.After, 0))
		if !span.Reverse {
			return decodeEntries(s.servers.client.XRangeN(ctx, logKey(log), after, "+", int64(span.Limit)).Result())
		}
		if span.After == 0 {
			after = "+"
		}
		return decodeEntries(s.servers.client.XRevRangeN(ctx, logKey(log), after, "-", int64(span.Limit)).Result())
	})
}

func (s *Store) readBlocking(ctx context.Context, log string, span store.Span, block time.Duration) ([]store.Entry, error) {
	return roundTrip(ctx, s.life, func(ctx context.Context) ([]store.Entry, error) {
		streams, err := s.servers.waiters.XRead(ctx, &redis.XReadArgs{
			Streams: []string{logKey(log), entryID(max(span.After, 0))},
			Count:   int64(span.Limit),
			Block:   block,
		}).Result()
		if errors.Is(err, redis.Nil) {
			return nil, nil
		}
		if err != nil || len(streams) == 0 {
			return nil, err
		}
		return decodeEntries(streams[0].Messages, nil)
	})
}

func decodeEntries(messages []redis.XMessage, err error) ([]store.Entry, error) {
	if err != nil {
		return nil, err
	}
	var entries []store.Entry
	for _, m := range messages {
		position, err := strconv.ParseInt(strings.TrimSuffix(m.ID, "-0"), 10, 64)
		data, ok := m.Values["d"].(string)
		if err != nil || !ok {
			return nil, errReply
		}
		entries = append(entries, store.Entry{Position: store.Position(position), Data: []byte(data)})
	}
	return entries, nil
}

// Trim implements store.Store.
func (s *Store) Trim(ctx context.Context, log string, before store.Position) error {
	_, err := roundTrip(ctx, s.life, func(ctx context.Context) (int, error) {
		return trimScript.Run(ctx, s.servers.client, []string{logKey(log)}, entryID(max(before, 0))).Int()
	})
	return err
}
