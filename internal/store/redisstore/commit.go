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

// maxNumber bounds scores and positions to what a double holds exactly.
const maxNumber = 1 << 53

// usualHead is room for what goes before the value of a write with one index.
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

// Commit implements store.Store. Durable means what the server's appendfsync
// makes it, on as many replicas as the options ask for.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	c := commit{writes: make([]change, 0, len(batch.Writes))}
	for _, a := range batch.Appends {
		if err := c.addAppend(a); err != nil {
			return nil, err
		}
	}
	for _, w := range batch.Writes {
		if err := c.addWrite(w); err != nil {
			return nil, err
		}
	}
	return s.commits.do(ctx, c, c.bytes)
}

func (c *commit) addAppend(a store.Append) error {
	if a.Position < 0 || a.Position > maxNumber {
		return fmt.Errorf("position %d is not between 0 and 2^53", a.Position)
	}
	packed := append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(a.Data)), uint64(a.Position)), a.Data...)
	c.bytes += len(a.Log) + len(packed)
	c.appends = append(c.appends, change{shard: shardOf(a.Log), key: logKey(a.Log), packed: packed})
	return nil
}

func (c *commit) addWrite(w store.Write) error {
	if w.TTL < 0 {
		return fmt.Errorf("TTL %v is negative", w.TTL)
	}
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
		if p.Score < 0 || p.Score > maxNumber {
			return fmt.Errorf("score %d is not between 0 and 2^53", p.Score)
		}
		packed = binary.BigEndian.AppendUint64(appendSized(packed, p.Index), uint64(p.Score))
	}
	packed = append(packed, w.Value...)
	shard := shardOf(w.Key)
	c.bytes += len(w.Key) + len(packed)
	c.writes = append(c.writes, change{shard: shard, key: recordKeyIn(shard, w.Key), packed: packed, last: w.Last})
	return nil
}

func appendSized(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

func (s *Store) sendCommits(ctx context.Context, commits []commit) ([]reply[[]store.Result], error) {
	if s.cluster != nil {
		return s.sendToCluster(ctx, commits), nil
	}
	r := encodeCommits(clockKey, commits)
	s.runAll(ctx, commitScript, []*run{r}, s.replicas)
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
