package authz

import (
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// lease is how long a view of a shared store may be used, from the start of
	// the read that confirmed it. That read saw every change made before it
	// started, so one lease after a change no view without it is in use.
	lease = 500 * time.Millisecond
	// longPause is the age at which a view is no longer brought up to date from
	// the feed. It lies well between soleWait and feedRetention.
	longPause = 10 * time.Minute
)

// view is one gateway's copy of all revocations.
type view struct {
	keyring *keyring.Keyring
	// leased is false where only this process can change the store, so that
	// time alone cannot make the view wrong.
	leased bool

	mu      sync.RWMutex
	parties map[string]struct{}
	byKey   map[string]string // the party of each record
	// sealed has the keys of records that this gateway cannot open, such as those
	// written under a secret that is still being rolled out. They count too.
	sealed    map[string]struct{}
	position  store.Position // of the last change applied
	confirmed time.Time      // zero for good once the view is dropped
}

func newView(k *keyring.Keyring, leased bool) *view {
	return &view{
		keyring: k, leased: leased,
		parties: map[string]struct{}{}, byKey: map[string]string{}, sealed: map[string]struct{}{},
	}
}

// elapsed asks both clocks: the monotonic one may stand still while a machine
// is suspended, and the wall clock may be set back.
func elapsed(since time.Time) time.Duration {
	now := time.Now()
	return max(now.Sub(since), now.Round(0).Sub(since.Round(0)))
}

// valid reports whether calls may be judged by the view.
func (v *view) valid() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return !v.confirmed.IsZero() && (!v.leased || elapsed(v.confirmed) < lease)
}

// cursor returns where to go on reading the feed, if the feed can still bring
// the view up to date.
func (v *view) cursor() (after store.Position, ok bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.position, v.resumable()
}

func (v *view) resumable() bool { return !v.confirmed.IsZero() && elapsed(v.confirmed) < longPause }

// confirm records that the view has every change made before start.
func (v *view) confirm(start time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.resumable() && start.After(v.confirmed) {
		v.confirmed = start
	}
}

// drop ends the view's use.
func (v *view) drop() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.confirmed = time.Time{}
}

// advance records that the changes up to a position are applied.
func (v *view) advance(to store.Position) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.position = to
}

// apply makes the view agree with one record, which may be absent.
func (v *view) apply(key string, record store.Record) {
	var party string
	if record.Exists() {
		if r, err := keyring.UnsealValue[Revocation](v.keyring, key, record.Value); err == nil {
			party = r.party()
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.parties, v.byKey[key])
	delete(v.byKey, key)
	delete(v.sealed, key)
	if party != "" {
		v.parties[party], v.byKey[key] = struct{}{}, party
	} else if record.Exists() {
		v.sealed[key] = struct{}{}
	}
}

// subject is what can be revoked about a call.
type subject struct {
	token, agent, user, run, upstream, tool string
	via, viaTool                            string
	chain                                   []string
	// agentIsSub is set for a token with no actor: its sub may well be a person.
	agentIsSub bool
}

func subjectOf(c *call.Call) subject {
	who := &c.Caller
	return subject{
		token: who.TokenID, agent: who.Agent, user: who.User, chain: who.Chain,
		run: c.Run, upstream: c.Upstream, tool: c.Tool, via: c.Via, viaTool: c.ViaTool,
		agentIsSub: len(who.Chain) == 0 && !who.Anonymous && who.Issuer != apiKeyIssuer,
	}
}

// match returns the kind of a revocation that covers a subject, or "". The token
// comes last, because its 401 invites the agent to fetch another.
func (v *view) match(s *subject) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if len(v.parties)+len(v.sealed) == 0 {
		return ""
	}
	var scratch [maxName + 16]byte
	has := func(kind, name string) bool { return v.has(appendParty(scratch[:0], kind, name)) }
	for _, actor := range s.chain {
		if has(kindAgent, actor) {
			return kindAgent
		}
	}
	switch {
	case has(kindAgent, s.agent):
		return kindAgent
	case has(kindUser, s.user), s.agentIsSub && has(kindUser, s.agent):
		return kindUser
	case has(kindRun, s.run):
		return kindRun
	case has(kindAll, ""):
		return kindAll
	case has(kindUpstream, s.upstream), s.via != "" && has(kindUpstream, s.via):
		return kindUpstream
	case v.has(append(append(appendParty(scratch[:0], kindTool, s.upstream), '.'), s.tool...)),
		s.via != "" && has(kindTool, s.via+"."+s.viaTool):
		return kindTool
	case has(kindToken, s.token):
		return kindToken
	}
	return ""
}

func (v *view) has(party []byte) bool {
	_, ok := v.parties[string(party)]
	if !ok && len(v.sealed) > 0 {
		_, ok = v.sealed[recordKey(v.keyring, string(party))]
	}
	return ok
}
