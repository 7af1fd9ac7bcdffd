package redisstore

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// usualHead is room for the bytes that go before the value in a packed write with one index.
const usualHead = 64

//go:embed commit.lua
var commitSource string

//go:embed witness.lua
var witnessSource string

var commitScript = redis.NewScript(witnessSource + commitSource)

// commit is a copy of a batch, or of part of one, in the form that commit.lua reads.
type commit struct {
	appends, writes []change
	bytes           int
	declares        bool // whether addWrite fills in indexes
}

// change is an append or a write.
type change struct {
	shard  int
	key    string
	packed []byte
	last   bool
	// expendable is set if losing the write is no loss to report. That is so in a derived batch, and
	// for a blind write that expires, such as a lease, which an idle gateway makes too.
	expendable bool
	// indexes has the keys of the indexes that a write joins or leaves, if they must be declared.
	indexes []string
}

// Commit implements store.Store. How durable a commit is depends on the server's appendfsync
// and on Options.Replicas.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if err := batch.Validate(); err != nil {
		return nil, err
	}
	c := commit{writes: make([]change, 0, len(batch.Writes)), declares: s.servers.sharded}
	for _, a := range batch.Appends {
		c.addAppend(a)
	}
	for _, w := range batch.Writes {
		c.addWrite(w)
		c.writes[len(c.writes)-1].expendable = batch.Derived || w.Blind && w.TTL > 0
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
	write := change{shard: shard, key: recordKeyIn(shard, w.Key), packed: packed, last: w.Last}
	if c.declares {
		write.indexes = indexKeys(shard, w)
	}
	c.writes = append(c.writes, write)
}

func indexKeys(shard int, w store.Write) (keys []string) {
	add := func(index string) { keys = append(keys, prefixes[shard]+"i:"+index, prefixes[shard]+"x:"+index) }
	for _, index := range w.Leave {
		add(index)
	}
	for _, p := range w.Join {
		add(p.Index)
	}
	return keys
}

func appendSized(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

// committer sends commits to the servers, and takes in what their answers show of loss and memory.
type committer struct {
	servers  *servers
	witness  *witness
	headroom *headroom
	now      func() time.Time // Store.Now
}

func (cm *committer) sendCommits(ctx context.Context, commits []commit) ([]reply[[]store.Result], error) {
	if cm.servers.sharded {
		return cm.sendToShards(ctx, commits), nil
	}
	r := cm.encodeCommits(whole, commits, 0)
	cm.runCommits(ctx, []*run{r})
	return decodeCommits(r, commits)
}

// encodeCommits returns the call of commit.lua for one part of the store. accept is the time of a
// loss to accept, or zero.
func (cm *committer) encodeCommits(part int, commits []commit, accept uint64) *run {
	changes, matters := 0, false
	for _, c := range commits {
		changes += len(c.appends) + len(c.writes)
		matters = matters || len(c.appends) > 0 || slices.ContainsFunc(c.writes, func(w change) bool { return !w.expendable })
	}
	prefix := prefixes[part]
	r := &run{
		part: part,
		keys: append(make([]string, 0, changes+4), prefix+"clock", prefix+"state", prefix+"marks"),
		args: append(make([]any, 0, changes+2*len(commits)+3), cm.witness.question(part, matters, accept), cm.servers.sharded, cm.now().UnixMicro()),
	}
	var indexes []string
	for _, c := range commits {
		r.args = append(r.args, len(c.appends), len(c.writes))
		for _, changes := range [...][]change{c.appends, c.writes} {
			for _, change := range changes {
				r.keys, r.args, indexes = append(r.keys, change.key), append(r.args, change.packed), append(indexes, change.indexes...)
			}
		}
	}
	if cm.servers.sharded {
		// The last key never exists. While a slot is being moved, Redis refuses a script unless all
		// its keys are on one node, so both nodes refuse this one until the whole slot has moved.
		r.keys = append(append(r.keys, indexes...), prefix+"absent")
	}
	return r
}

// runCommits executes calls of commit.lua, and leaves in each only the answers to its batches. A
// call that asks for more keys to be declared has applied nothing, and is sent again with them.
func (cm *committer) runCommits(ctx context.Context, runs []*run) {
	for len(runs) > 0 {
		cm.runPastLimit(ctx, runs)
		var again []*run
		for _, r := range runs {
			if len(r.answers) == 0 {
				r.err = cmp.Or(r.err, errReply)
				continue
			}
			last := r.answers[len(r.answers)-1]
			r.answers = r.answers[:len(r.answers)-1]
			if keys, ok := last.([]any); ok && r.err == nil {
				for _, key := range keys {
					r.keys = append(r.keys, fmt.Sprint(key))
				}
				again = append(again, r)
			} else if testimony, _ := last.(string); len(testimony) != testimonySize {
				r.err = cmp.Or(r.err, errReply)
			} else if cm.witness.hear(r.part, []byte(testimony), r.err == nil) {
				cm.servers.conns.retire() // the others may still lead to the server that had the writes
			}
		}
		runs = again
	}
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
