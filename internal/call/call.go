// Package call holds the words that every other package shares: a call, who
// made it, what came of it, and the problems that the gateway answers with.
package call

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"net/http"
	"time"
)

// Effect says what repeating a call would do.
type Effect string

// The effects.
const (
	Read       Effect = "read"
	Idempotent Effect = "idempotent"
	Write      Effect = "write"
)

// Valid reports whether e is one of the effects.
func (e Effect) Valid() bool { return e == Read || e == Idempotent || e == Write }

// Outcome says whether a call's content took effect.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	NotRun  Outcome = "not_run"
	Pending Outcome = "pending"
	Unknown Outcome = "unknown"
)

// Call is one request from an agent, in terms that fit every protocol.
type Call struct {
	ID   string
	Time time.Time

	Credential Credential
	Caller     Caller
	Run        string
	Model      string

	Upstream string
	Tool     string // empty for a route that the config does not list
	Effect   Effect
	// Via is the merged upstream that the call came through, if any, and ViaTool
	// the name that its tool has there.
	Via, ViaTool string

	Method string
	Path   string // below the mount, escaped as the agent sent it
	Params map[string]string
	Query  string // without "?", escaped as the agent sent it
	// Header is what the upstream would get from the agent: no hop-by-hop
	// header, none of the gateway's own, and none that the config replaces.
	Header http.Header
	Body   Body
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

// Credential is what a caller offers the gateway.
type Credential struct {
	Token string
	// Dedicated is set when the token came in Toolgw-Token, and so cannot be
	// meant for the upstream.
	Dedicated bool
}

// Caller is an authenticated agent. It may be shared between calls and must not
// be changed.
type Caller struct {
	Issuer string
	Agent  string
	User   string
	// Run is the run that the credential binds the agent to.
	Run     string
	TokenID string
	Scopes  []string
	// Chain lists the actors of a delegation, the acting agent first.
	Chain []string
	// Claims is the token's payload, a JSON object, or nil.
	Claims []byte
	// Anonymous is set when no credential was the gateway's.
	Anonymous bool
	// Self is set when the gateway calls in its own name.
	Self bool
}

// idEncoding sorts as the bytes do, and leaves out letters that are misread.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// NewID returns a unique id such as call_06e3…. Ids with one prefix sort by
// time, to the millisecond.
func NewID(prefix string) string {
	var raw [15]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(raw[6:]) // never fails
	return prefix + "_" + idEncoding.EncodeToString(raw[:])
}
