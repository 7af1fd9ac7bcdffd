package redisstore

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// maxPerShard limits how long one script runs, and how many values Lua's unpack is given.
const maxPerShard = 256

//go:embed range.lua
var rangeSource string

var rangeScript = redis.NewScript(rangeSource)

// Range implements store.Store. It usually takes two round trips: one for the places and one
// for their records. It takes more only if it has to skip many expired records.
func (s *Store) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	if page.Limit < 1 {
		return nil, store.ErrLimit
	}
	var members []store.Member
	var after *store.Cursor
	if page.After != (store.Cursor{}) {
		after = &page.After
	}
	// A page's keys are spread over all shards. Asking each shard for twice its average share,
	// plus 8, nearly always fills the page at the first try.
	for perShard := min(page.Limit, page.Limit/shards*2+8); ; perShard *= 2 {
		perShard = min(perShard, maxPerShard)
		places, boundary, err := s.places(ctx, index, after, page.Reverse, perShard)
		if err != nil {
			return nil, err
		}
		for len(places) > 0 && len(members) < page.Limit {
			n := min(len(places), page.Limit-len(members))
			found, err := s.members(ctx, index, places[:n])
			if err != nil {
				return nil, err
			}
			members, places = append(members, found...), places[n:]
		}
		if len(members) == page.Limit || boundary == nil {
			return members, nil
		}
		after = boundary
	}
}

// places merges the next places of all shards. A shard may have more than it returned, so the
// merged list is complete only up to boundary, the earliest point at which any shard stopped.
// boundary is nil if every shard returned all that it has.
func (s *Store) places(ctx context.Context, index string, after *store.Cursor, reverse bool, perShard int) (places []store.Cursor, boundary *store.Cursor, err error) {
	answers, err := s.listShards(ctx, index, after, reverse, perShard)
	if err != nil {
		return nil, nil, err
	}
	order := func(a, b store.Cursor) int {
		if reverse {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Key, b.Key))
	}
	for _, answer := range answers {
		live, cut, err := decodeShard(answer)
		if err != nil {
			return nil, nil, err
		}
		places = append(places, live...)
		if cut != nil && (boundary == nil || order(*cut, *boundary) < 0) {
			boundary = cut
		}
	}
	if boundary != nil {
		places = slices.DeleteFunc(places, func(p store.Cursor) bool { return order(p, *boundary) > 0 })
	}
	slices.SortFunc(places, order)
	return places, boundary, nil
}

func (s *Store) listShards(ctx context.Context, index string, after *store.Cursor, reverse bool, perShard int) ([]any, error) {
	keys := make([]string, 0, 2*shards)
	for _, prefix := range prefixes[:shards] {
		keys = append(keys, prefix+"i:"+index, prefix+"x:"+index)
	}
	args := []any{perShard, reverse}
	if after != nil {
		args = append(args, after.Score, after.Key)
	}
	perRun := len(keys)
	if s.servers.sharded {
		perRun = 2
	}
	var runs []*run
	for keys := range slices.Chunk(keys, perRun) {
		runs = append(runs, &run{keys: keys, args: args})
	}
	return roundTrip(ctx, s.life, func(ctx context.Context) (answers []any, _ error) {
		s.servers.runAll(ctx, rangeScript, runs, false)
		for _, r := range runs {
			answers = append(answers, r.answers...)
		}
		return answers, firstError(runs)
	})
}

func decodeShard(answer any) (live []store.Cursor, cut *store.Cursor, err error) {
	items, _ := answer.([]any)
	if len(items) < 2 || len(items)%2 != 0 {
		return nil, nil, errReply
	}
	for i := 0; i < len(items); i += 2 {
		key, _ := items[i].(string)
		text, _ := items[i+1].(string)
		if i == 0 && text == "" {
			continue
		}
		score, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, nil, errReply
		}
		if at := (store.Cursor{Score: int64(score), Key: key}); i == 0 {
			cut = &at
		} else {
			live = append(live, at)
		}
	}
	return live, cut, nil
}

// members fetches the records at places. It leaves out those that have left the index since it
// was listed.
func (s *Store) members(ctx context.Context, index string, places []store.Cursor) ([]store.Member, error) {
	keys := make([]string, len(places))
	for i, p := range places {
		keys[i] = recordKey(p.Key)
	}
	// A page can be large, so it bypasses the batcher, where it would delay the reads of
	// waiting calls.
	values, err := roundTrip(ctx, s.life, func(ctx context.Context) ([]any, error) {
		return s.servers.fetch(ctx, keys)
	})
	if err != nil {
		return nil, err
	}
	rows, err := decodeRows(values)
	if err != nil {
		return nil, err
	}
	var members []store.Member
	for i, r := range rows {
		if r.in(index) {
			members = append(members, store.Member{Cursor: places[i], Record: r.Record})
		}
	}
	return members, nil
}
