package idempotency

import (
	"encoding/binary"
	"maps"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// refusals counts how often a tool has refused the same write from one caller, whatever idempotency
// keys it carried. That is how an agent in a loop is found. If key is empty, nothing is counted.
type refusals struct {
	key   string
	token store.Token
	count uint64
	until time.Time
}

// loopKey leaves out every kind of key, so that an agent cannot get out of a loop by making up new ones.
func (n names) loopKey(l *lookup) string {
	headers := maps.Clone(l.headers)
	maps.DeleteFunc(headers, func(name, _ string) bool { return !l.headerCounts(name) })
	parts := []string{"loop", l.caller.exact, l.call.Upstream, l.content.configuredKeyless}
	return "loop/" + n.keys.Name(append(parts, headerParts(l.call, l.tool, headers)...)...)
}

// readInBatch returns the write that reads the count in the claim's batch.
func (r *refusals) readInBatch() []store.Write {
	if r.key == "" {
		return nil
	}
	return []store.Write{store.Peek(r.key)}
}

// decode reads a stored count. It has a byte for the format, 8 bytes for the count, and 8 for the
// end of its window in microseconds.
func (r *refusals) decode(stored store.Record) {
	r.token = stored.Token
	if v := stored.Value; len(v) == 17 && v[0] == recordFormat {
		r.count, r.until = binary.BigEndian.Uint64(v[1:]), time.UnixMicro(int64(binary.BigEndian.Uint64(v[9:])))
	}
}

// Looping refuses a write that its tool has refused too often.
func (c *Claim) Looping() *call.Problem {
	r, settings := c.refusals, c.lookup.tool.Loop
	left := r.until.Sub(c.records.now())
	if r.key == "" || r.count < uint64(settings.Repeats) || left <= 0 {
		return nil
	}
	p := call.Refusef(call.LoopDetected, "This call was not sent, because the tool has refused exactly this call %d times, "+
		"and sending it again will not help. Read the tool's error and change the call, or ask a person.", r.count)
	p.RetryAfter = left
	return p
}

// update returns the write that changes the count after a result, if any. A success resets it, and
// a refusal adds one. If two refusals end at the same moment, one may go uncounted.
func (r *refusals) update(result call.Result, window time.Duration, now time.Time) []store.Write {
	if result.Outcome == call.Done && r.token != store.Absent {
		return []store.Write{{Key: r.key, If: r.token}}
	}
	if r.key == "" || result.Outcome != call.Failed || AsksToWait(result.Response) {
		return nil
	}
	count, until := r.count, r.until
	if !until.After(now) {
		count, until = 0, now.Add(window)
	}
	value := binary.BigEndian.AppendUint64([]byte{recordFormat}, count+1)
	value = binary.BigEndian.AppendUint64(value, uint64(until.UnixMicro()))
	return []store.Write{{Key: r.key, If: r.token, Token: store.NewToken(), Value: value, TTL: until.Sub(now)}}
}

// AsksToWait reports whether a refusal means "try again later", as 429 does. Retrying after one
// is not a loop.
func AsksToWait(r *call.Response) bool {
	return r != nil && (r.Status == http.StatusRequestTimeout || r.Status == http.StatusTooEarly || r.Status == http.StatusTooManyRequests)
}
