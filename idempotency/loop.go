package idempotency

import (
	"encoding/binary"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// refusals counts how often a tool has refused one caller's write, whatever keys
// it carried. The zero value is a count that is not kept.
type refusals struct {
	key   string
	token store.Token
	count uint64
	until time.Time
}

// noToken is one that no record has, since store.NewToken gives odd ones.
const noToken store.Token = 2

// peek returns a write that is sure to conflict, and so reads the count in the
// round trip of the claim.
func (r *refusals) peek() []store.Write {
	if r.key == "" {
		return nil
	}
	return []store.Write{{Key: r.key, If: noToken, Token: store.NewToken()}}
}

// A stored count is: format, count, the end of its window in microseconds.
func (r *refusals) read(stored store.Record) {
	r.token = stored.Token
	if v := stored.Value; len(v) == 17 && v[0] == recordFormat {
		r.count, r.until = binary.BigEndian.Uint64(v[1:]), time.UnixMicro(int64(binary.BigEndian.Uint64(v[9:])))
	}
}

// Looping refuses a write that its tool has refused too often.
func (c *Claim) Looping() *call.Problem {
	r, settings := c.refusals, c.subject.tool.Loop
	left := r.until.Sub(c.actions.store.Now())
	if r.key == "" || r.count < uint64(settings.Repeats) || left <= 0 {
		return nil
	}
	p := call.Refusef(call.LoopDetected, "This call was not sent, because the tool has refused exactly this call %d times, "+
		"and sending it again will not help. Read the tool's error and change the call, or ask a person.", r.count)
	p.RetryAfter = left
	return p
}

// countRefusal returns the write that the claim's result makes to the count. Of
// refusals that end at the same moment, one may go uncounted.
func (c *Claim) countRefusal() []store.Write {
	r, now := c.refusals, c.actions.store.Now()
	if c.result.Outcome == call.Done && r.token != store.Absent {
		return []store.Write{{Key: r.key, If: r.token}}
	}
	if r.key == "" || c.result.Outcome != call.Failed || asksToWait(c.result.Response) {
		return nil
	}
	if !r.until.After(now) {
		r.count, r.until = 0, now.Add(c.subject.tool.Loop.Window)
	}
	value := binary.BigEndian.AppendUint64([]byte{recordFormat}, r.count+1)
	value = binary.BigEndian.AppendUint64(value, uint64(r.until.UnixMicro()))
	return []store.Write{{Key: r.key, If: r.token, Token: store.NewToken(), Value: value, TTL: r.until.Sub(now)}}
}

// asksToWait reports whether a refusal is one that the very same call gets past in time.
func asksToWait(r *call.Response) bool {
	return r != nil && (r.Status == http.StatusRequestTimeout || r.Status == http.StatusTooEarly || r.Status == http.StatusTooManyRequests)
}
