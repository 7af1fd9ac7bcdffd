package redisstore

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// maxNumber bounds scores and positions to what a double holds exactly.
const maxNumber = 1 << 53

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
	shard int
	key   string
	args  []any
	last  bool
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
	c.bytes += len(a.Log) + len(a.Data)
	c.appends = append(c.appends, change{shard: shardOf(a.Log), key: logKey(a.Log), args: []any{int64(a.Position), slices.Clone(a.Data)}})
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
	var condition []byte
	if !w.Blind {
		condition = encodeToken(w.If)
	}
	args := make([]any, 0, 6+len(w.Leave)+2*len(w.Join))
	args = append(args, condition, encodeToken(w.Token), ttl, slices.Clone(w.Value), len(w.Leave))
	for _, index := range w.Leave {
		args = append(args, index)
	}
	args = append(args, len(w.Join))
	for _, p := range w.Join {
		if p.Score < 0 || p.Score > maxNumber {
			return fmt.Errorf("score %d is not between 0 and 2^53", p.Score)
		}
		args = append(args, p.Index, p.Score)
	}
	c.bytes += len(w.Key) + len(w.Value)
	c.writes = append(c.writes, change{shard: shardOf(w.Key), key: recordKey(w.Key), args: args, last: w.Last})
	return nil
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
	r := &run{keys: []string{clock}}
	for _, c := range commits {
		count := len(r.args) + 2
		r.args = append(r.args, len(c.appends), len(c.writes), nil)
		for _, changes := range [...][]change{c.appends, c.writes} {
			for _, change := range changes {
				r.keys, r.args = append(r.keys, change.key), append(r.args, change.args...)
			}
		}
		r.args[count] = len(r.args) - count - 1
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
