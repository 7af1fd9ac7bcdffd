package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/store"
)

// maxEntries limits how long entriesScript runs.
const maxEntries = 512

// entriesScript returns the data at each id of a stream, or nil, until it has ARGV[1] bytes.
var entriesScript = redis.NewScript(`
local found, left = {}, tonumber(ARGV[1])
for i = 2, #ARGV do
  local entry = redis.call('XRANGE', KEYS[1], ARGV[i], ARGV[i])[1]
  found[i - 1] = entry ~= nil and entry[2][2]
  left = left - (entry and #entry[2][2] or 0)
  if left <= 0 then break end
end
return found`)

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, log string, at ...store.Position) ([]store.Entry, error) {
	args := []any{store.EntriesBytes}
	for _, p := range at[:min(len(at), maxEntries)] {
		args = append(args, entryID(max(p, 0)))
	}
	found, err := roundTrip(ctx, s.life, func(ctx context.Context) ([]any, error) {
		return entriesScript.Run(ctx, s.servers.client, []string{logKey(log)}, args...).Slice()
	})
	if err != nil {
		return nil, err
	}
	if len(found) > len(at) || len(found) == 0 && len(at) > 0 {
		return nil, errReply
	}
	entries := make([]store.Entry, len(found))
	for i, item := range found {
		if data, ok := item.(string); ok {
			entries[i] = store.Entry{Position: at[i], Data: []byte(data)}
		}
	}
	return entries, nil
}
