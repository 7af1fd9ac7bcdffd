package redisstore

import (
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// usualHead is room for the bytes that go before the value in a packed write with one index.
const usualHead = 64

//go:embed commit.lua
var commitSource string

var commitScript = redis.NewScript(commitSource)

// commit is a copy of a batch, or of part of one, in the form that commit.lua reads.
type commit struct {
	appends, writes []change
	bytes           int
}

// change is an append or a write.
type change struct {
	shard  int
	key    string
	packed []byte
	last   bool
}

// Commit implements store.Store. How durable a commit is depends on the server's appendfsync
// and on Options.Replicas.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if err := batch.Validate(); err != nil {
		return nil, err
	}
	c := commit{writes: make([]change, 0, len(batch.Writes))}
	for _, a := range batch.Appends {
		c.addAppend(a)
	}
	for _, w := range batch.Writes {
		c.addWrite(w)
	}
	s.headroom.spend(c.bytes)
	return s.commits.do(ctx, c, c.bytes)
}

func (c *commit) addAppend(a store.Append) {
	packed := append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(a.Data)), uint64(a.Position)), a.Data...)
	c.bytes += len(a.Log) + len(packed)
	c.appends = append(c.appends, change{shard: shardOf(a.Log), key: logKey(a.Log), packed: packed})
}

func (c *commit) addWrite(w store.Write) {
	ttl := w.TTL.Milliseconds()
	if w.TTL%time.Millisecond != 0 {
		ttl++
	}
	packed := make([]byte, 1, usualHead+len(w.Value))
	if w.Blind {
		packed[0] = 1
	}
	for _, number := range [...]uint64{uint64(w.If), uint64(w.Token), uint64(ttl)} {
		packed = binary.BigEndian.AppendUint64(packed, number)
	}
	packed = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(packed, uint32(len(w.Leave))), uint32(len(w.Join)))
	for _, index := range w.Leave {
		packed = appendSized(packed, index)
	}
	for _, p := range w.Join {
		packed = binary.BigEndian.AppendUint64(appendSized(packed, p.Index), uint64(p.Score))
	}
	packed = append(packed, w.Value...)
	shard := shardOf(w.Key)
	c.bytes += len(w.Key) + len(packed)
	c.writes = append(c.writes, change{shard: shard, key: recordKeyIn(shard, w.Key), packed: packed, last: w.Last})
}

func appendSized(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

func (s *Store) sendCommits(ctx context.Context, commits []commit) ([]reply[[]store.Result], error) {
	if s.cluster != nil {
		return s.sendToCluster(ctx, commits), nil
	}
	r := encodeCommits(clockKey, commits)
	s.runCommits(ctx, r)
	return decodeCommits(r, commits)
}

func encodeCommits(clock string, commits []commit) *run {
	changes := 0
	for _, c := range commits {
		changes += len(c.appends) + len(c.writes)
	}
	r := &run{keys: append(make([]string, 0, changes+2), clock), args: make([]any, 0, changes+2*len(commits))}
	for _, c := range commits {
		r.args = append(r.args, len(c.appends), len(c.writes))
		for _, changes := range [...][]change{c.appends, c.writes} {
			for _, change := range changes {
				r.keys, r.args = append(r.keys, change.key), append(r.args, change.packed)
			}
		}
	}
	return r
}

func decodeCommits(r *run, commits []commit) ([]reply[[]store.Result], error) {
	if r.err != nil {
		return nil, r.err
	}
	if len(r.answers) != len(commits) {
		return nil, errReply
	}
	replies := make([]reply[[]store.Result], len(commits))
	for i, answer := range r.answers {
		replies[i].value, replies[i].err = decodeResults(answer, len(commits[i].writes))
	}
	return replies, nil
}

func decodeResults(answer any, writes int) ([]store.Result, error) {
	if failure, ok := answer.(string); ok {
		return nil, fmt.Errorf("redis: %s", failure)
	}
	items, ok := answer.([]any)
	if !ok || len(items) != writes {
		return nil, errReply
	}
	results := make([]store.Result, writes)
	for i, item := range items {
		switch item := item.(type) {
		case int64:
			results[i].Applied = true
		case string:
			current, err := decodeRow(item)
			if err != nil {
				return nil, err
			}
			results[i].Current = current.Record
		default:
			return nil, errReply
		}
	}
	return results, nil
}
