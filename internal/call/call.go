// Package call holds the words that every other package shares: a call, who
// made it, what came of it, and the problems that the gateway answers with.
package call

import (
	"bytes"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"io"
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
	// Body is decompressed, if that can be done. It is nil if there is an Upload.
	Body   []byte
	Upload *Upload
	// Digest stands for an Upload or a multipart body that gave no Args. It is the same for equal
	// content, whatever its coding or its boundary.
	Digest []byte
	// Unread says why the body passes as bytes: it is too large to hold, or is not what its
	// headers claim. Where a policy reads the body, that is also the call's Flaw.
	Unread error
	// Args is the body as one JSON value, if it is JSON or a form.
	Args []byte
	// Verbatim is set when the body is a document whose every byte counts, even
	// if it can be read as Args.
	Verbatim bool
	// Flaw says why the call cannot be judged, although it could be forwarded. It
	// completes "This call was not sent, because".
	Flaw error

	Key    string // the agent's idempotency key
	Repeat string // the repeat token that the agent offers

	// KeyOnly marks content that looks alike whenever it is sent on purpose, so
	// that only a key can tell a retry.
	KeyOnly   bool
	Operation Operation
	// Guess is the guess.Kind by which the call goes by retry, or empty.
	Guess string
	// Sets names what the call overwrites.
	Sets string
	// Identity and Lock are its tool's, filled in.
	Identity string
	Lock     string
}

// Opaque reports whether the body may hold arguments that the gateway could not read.
func (c *Call) Opaque() bool { return c.Unread != nil && c.Args == nil }

// FormArgs reports whether Args was made from a form's fields. JSON stands in Args as it does in Body.
func (c *Call) FormArgs() bool { return !bytes.HasSuffix(c.Body, c.Args) }

// Upload stands for a body that was only read as a stream.
type Upload struct {
	Size int64 // as it came
	// Open reads what Body would hold, from its start, until the call has been answered.
	Open func() io.Reader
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
