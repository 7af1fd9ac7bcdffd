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

// commit is a copy of a batch, in the form that commit.lua reads.
type commit struct {
	keys            []string
	args            []any
	appends, writes int
	bytes           int
}

// Commit implements store.Store. Durable means what the server's appendfsync
// makes it.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	var c commit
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
	c.appends++
	c.bytes += len(a.Log) + len(a.Data)
	c.keys = append(c.keys, logKey(a.Log))
	c.args = append(c.args, int64(a.Position), slices.Clone(a.Data))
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
	c.writes++
	c.bytes += len(w.Key) + len(w.Value)
	c.keys = append(c.keys, recordKey(w.Key))
	c.args = append(c.args, condition, encodeToken(w.Token), ttl, slices.Clone(w.Value), len(w.Leave))
	for _, index := range w.Leave {
		c.args = append(c.args, index)
	}
	c.args = append(c.args, len(w.Join))
	for _, p := range w.Join {
		if p.Score < 0 || p.Score > maxNumber {
			return fmt.Errorf("score %d is not between 0 and 2^53", p.Score)
		}
		c.args = append(c.args, p.Index, p.Score)
	}
	return nil
}

func (s *Store) sendCommits(ctx context.Context, commits []commit) ([]reply[[]store.Result], error) {
	keys := []string{clockKey}
	var args []any
	for _, c := range commits {
		keys = append(keys, c.keys...)
		args = append(append(args, c.appends, c.writes, len(c.args)), c.args...)
	}
	answers, err := commitScript.Run(ctx, s.client, keys, args...).Slice()
	if err != nil {
		return nil, err
	}
	if len(answers) != len(commits) {
		return nil, errReply
	}
	replies := make([]reply[[]store.Result], len(commits))
	for i, answer := range answers {
		replies[i].value, replies[i].err = decodeResults(answer, commits[i].writes)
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
