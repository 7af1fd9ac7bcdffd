// Package call holds the types that the other packages share: a call, who made it, what came of
// it, and the problems that the gateway answers with. It imports only the standard library.
//
// A call is one request from an agent. An action is what the agent wants done, such as one refund,
// so a call and its retries belong to one action. An attempt is one sending of a call to its tool.
package call

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"maps"
	"net"
	"net/http"
	"time"
)

// Effect says what repeating a call would do.
type Effect string

const (
	// Read changes nothing.
	Read Effect = "read"
	// Idempotent changes something, but doing it twice ends the same as doing it once.
	Idempotent Effect = "idempotent"
	// Write has its effect again each time that it is sent.
	Write Effect = "write"
)

// Valid reports whether e is one of the effects.
func (e Effect) Valid() bool { return e == Read || e == Idempotent || e == Write }

// Outcome says whether what a call asked for has happened.
type Outcome string

const (
	// Done means that the tool has carried it out.
	Done Outcome = "done"
	// Failed means that the tool refused it, or that a read got no answer.
	Failed Outcome = "failed"
	// NotRun means that it certainly had no effect, usually because it was never sent.
	NotRun Outcome = "not_run"
	// Pending means that it is still running.
	Pending Outcome = "pending"
	// Unknown means that it may or may not have happened.
	Unknown Outcome = "unknown"
)

// Call is one request from an agent, in terms that fit every protocol.
type Call struct {
	ID   string
	Time time.Time

	Credential Credential
	Caller     Caller
	// Traits are those of the caller at the call's upstream.
	Traits []Trait
	// SessionOwner is the name that the caller had when it began the call's MCP session, with an earlier
	// credential. It is empty unless that name has changed, and the call came through the forward proxy.
	SessionOwner string
	// For is set if the gateway makes the call for a caller who is not there. See Principal.
	For *Principal
	Run string
	// RunFrom is the config's template that gave Run. It is empty if the call named its run itself.
	RunFrom string
	// Launch names one life of the agent's process within Run. Only a call that has one can be resumed.
	Launch string
	Model  string
	// Reason is why the agent says that it makes the call. It is recorded, and decides nothing.
	Reason string

	Upstream string
	Tool     string // empty for a route that the config does not list
	Effect   Effect
	// A merged upstream offers the tools of several MCP servers as one. Via is the merged upstream
	// that the call came through, if any, and ViaTool is the name that its tool has there.
	Via, ViaTool string
	// ResultOf is the tool whose result the call fetches, as a request about an MCP task does.
	ResultOf string

	Method string
	Path   string // below the mount, escaped as the agent sent it
	Params map[string]string
	Query  string // without "?", escaped as the agent sent it
	// Header is what the upstream would get from the agent: no hop-by-hop
	// header, none of the gateway's own, and none that the config replaces.
	Header http.Header
	// Cookies are the agent's cookies that the gateway has sealed, each as name=value. They are kept
	// out of Header, because they make no other caller, and may change between a call and its retry.
	Cookies []string
	Body    Body
	// Replaced is what the agent sent and the upstream will not get, because the config drops it or has its own.
	Replaced Replaced
	// AsOther is zero unless the call came to a listed upstream through a proxy that guards other hosts.
	AsOther AsOther
	// Defaults are the values that the tool's schema gives to arguments which are left out.
	Defaults []Default
	// Malformed says why the policy cannot judge the call, although it could be forwarded.
	// It completes the sentence "This call was not sent, because".
	Malformed error

	Key    string // the agent's idempotency key
	Repeat string // the repeat token that the agent offers

	// KeyOnly marks a call that looks the same each time it is sent on purpose, such as a
	// request for an OAuth token. Only an idempotency key can show that it is a retry.
	KeyOnly   bool
	Operation Operation
	// Guess is empty, or the guess.Kind that says why the call seems to create nothing new.
	// Only the evident retries of such a call are stopped.
	Guess string
	// Sets names what the call overwrites, such as /tickets/7.
	Sets string
	// Identity and Lock are the tool's dedupe.identity and lock, filled in from this call.
	Identity string
	Lock     string
}

// SetCaller says who makes the call. The run and the launch in a credential outrank those that the agent names.
func (c *Call) SetCaller(caller Caller) {
	c.Caller, c.Run, c.Launch = caller, cmp.Or(caller.Run, c.Run), cmp.Or(caller.Launch, c.Launch)
}

// Replaced is the part of a request that the config replaces. It lets a retry be recognised after
// the config has changed, as when a credential has moved into it.
type Replaced struct {
	Header http.Header
	// Query is the whole query as it was sent, with the fields that the upstream's URL sets. It may be
	// empty if there are none of those.
	Query string
}

// SentQuery returns the query as the agent sent it.
func (c *Call) SentQuery() string { return cmp.Or(c.Replaced.Query, c.Query) }

// SentHeader returns Header with the agent's own values of the replaced headers. It must not be changed.
func (c *Call) SentHeader() http.Header {
	if c.Replaced.Header == nil {
		return c.Header
	}
	sent := maps.Clone(c.Replaced.Header)
	maps.Copy(sent, c.Header)
	return sent
}

// Default is the value of an argument that is left out. Its path passes through arrays.
type Default struct {
	Path []string
	// Value is JSON.
	Value []byte
}

// Credential is what a caller offers the gateway.
type Credential struct {
	Token string
	// Dedicated is set when the token came in Toolgw-Token or Proxy-Authorization, and so
	// cannot be meant for the upstream.
	Dedicated bool
	// Header is the request's, in which auth.token_from may find the token. It must not be changed.
	Header http.Header
	// Spare are other valid tokens that came in those places. Like Token, they reach no upstream.
	Spare []string
	// Proxy is set for a call through the forward proxy, whose token comes only in Proxy-Authorization.
	Proxy bool
	// Upstream is the one at whose mount the token was offered, and Listener is the gateway's address
	// on that connection. Either may be empty. They decide whether a token for one URL is valid here.
	Upstream string
	Listener net.Addr
	// Stored takes the place of a token in a call that the gateway has kept, and now sends for its agent.
	Stored *StoredCaller
}

// Caller is an authenticated agent. It may be shared between calls and must not
// be changed.
type Caller struct {
	Issuer string
	Agent  string
	User   string
	// Run and Launch are those that the credential binds the agent to.
	Run, Launch string
	// TokenID is the name by which the caller's token can be revoked. It is empty for an API key.
	TokenID string
	Scopes  []string
	// Chain lists the actors of a delegation, the acting agent first.
	Chain []string
	// Claims is the token's payload, a JSON object, or nil.
	Claims []byte
	// Anonymous is set when the call had no credential that was meant for the gateway.
	Anonymous bool
	// Self is set when the gateway calls in its own name.
	Self bool
}

// idEncoding keeps the order of the bytes, and leaves out i, l, o and u, which are easily misread.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// NewID returns a unique id such as call_06e3…. Ids with one prefix sort by
// time, to the millisecond.
func NewID(prefix string) string {
	var raw [15]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(raw[6:]) // never fails
	return prefix + "_" + idEncoding.EncodeToString(raw[:])
}
