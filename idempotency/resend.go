package idempotency

import (
	"cmp"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// This file has the idempotency key that the upstream is given in its tool's key_header, and says
// when that key makes it safe to send an unknown action again.

// UpstreamKey returns the idempotency key to give the upstream. It is the same for every attempt
// at this action.
func (c *Claim) UpstreamKey() string {
	return c.names.upstreamKey(cmp.Or(c.record.KeySeed, c.record.ID))
}

// Resendable reports whether the action may be sent now although it might have run.
func (c *Claim) Resendable() bool {
	return c.record.resendable(c.lookup, c.names.keyedAt(c.lookup), c.records.now())
}

// resendable reports whether the call in l may be sent although r might have run. It may if the tool
// is idempotent, or if it goes with the same key to the same place, which still remembers that key.
func (r *record) resendable(l *lookup, keyedAt string, now time.Time) bool {
	deduplicated := keyedAt != "" && keyedAt == r.KeyedAt && r.age(now) < l.tool.KeyLifetime
	return (l.call.Effect == call.Idempotent || deduplicated) && !r.Diverted && r.age(now) < r.window()
}

// keyedAt returns a digest of where the call's key for the upstream goes, or "" if it gets none. The
// URL's query is left out, since it may hold a credential that is rotated.
func (n names) keyedAt(l *lookup) string {
	if l.tool.KeyHeader == "" {
		return ""
	}
	u := l.tool.Upstream.URL
	return n.keys.Name("keyed at", u.Scheme, u.Host, u.Path, l.tool.KeyHeader)
}

// keySeed returns what the upstream's key follows from if the agent gave a key. The upstream then
// recognises a retry even after the gateway has forgotten the action. The caller is part of it, because
// an upstream that sees only the gateway's credential would give one agent the answer to another's key.
func (n names) keySeed(l *lookup) string {
	if l.tool.KeyHeader == "" || l.basis != byKey {
		return ""
	}
	who := l.caller.holder
	if l.outlivesCredential() {
		who = l.caller.person
	}
	return n.keys.Name(appendHeaders([]string{"key seed", who, l.call.Upstream, l.agentKey.text}, l.call, l.tool.Dedupe.Headers)...)
}

// refusedForGood reports whether the tool has made up its mind about a call. An upstream that keeps
// keys replays such a refusal, as of a declined card, so a later try needs a new key. After a 409 it
// may still be working on the old one.
func refusedForGood(result call.Result) bool {
	if result.Outcome != call.Failed || result.Response == nil || AsksToWait(result.Response) {
		return false
	}
	return result.Response.Status != http.StatusConflict && result.Response.Status != http.StatusUnauthorized
}
