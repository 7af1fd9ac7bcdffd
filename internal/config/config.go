// Package config reads the gateway's configuration file into a Config: an immutable
// snapshot in which every default and override is already applied.
//
// Loading has three steps. parseDocument turns the file into a tree of nodes. The decoder
// copies the tree into the structs in file*.go, whose tags list every key with its default
// and its range. The builders in build*.go then check the keys against each other, compile
// expressions, read the files that they name, and fill in the Config. Every step adds its
// errors to one report, which never quotes a secret.
package config

import (
	"crypto"
	"crypto/tls"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// Config is a loaded configuration. Nothing changes it; a reload makes a new one.
type Config struct {
	// Listen is HOST:PORT, or UnixPrefix followed by an absolute path. So is Admin.Listen.
	Listen string
	TLS    *tls.Config // nil for plain HTTP
	// Hosts and Origins are accepted in the Host and Origin headers besides the
	// loopback ones. "*" accepts all.
	Hosts   []string
	Origins []string
	Proxy   *Proxy // nil unless the listener is also a forward proxy

	// Secrets are those from which the gateway derives its keys, newest first. The list is
	// empty when the secret is kept in the embedded store's folder.
	Secrets []secret.Text
	// Known is every credential in the config, for redaction.
	Known []secret.Text

	Requests   Requests
	Audit      Audit
	Admin      Admin
	Store      Store
	History    History
	Auth       Auth
	Rules      []Rule
	Steps      StepUses
	Policy     Policy
	Approvals  Approvals
	Runs       Runs
	Deliveries Deliveries
	Hooks      []Hook
	// Upstreams are sorted with the longest mount first.
	Upstreams []*Upstream
	// OtherHosts is nil unless proxy.others is guard.
	OtherHosts *OtherHosts

	// Warnings describe settings that work but are risky, such as plain HTTP to another
	// machine.
	Warnings []string
	// Sources lists the files that the config was read from.
	Sources   Sources
	Variables Variables
}

// Requests bounds what an agent may send and what the gateway keeps of an answer.
type Requests struct {
	MaxBody     int64         // bytes of a request body that is parsed, before and after decompression
	MaxUpload   int64         // bytes of a request body that no policy reads
	SpoolDir    string        // for bodies over MaxBody; empty for the system's temporary folder
	MaxDepth    int           // levels of nesting in JSON
	ReadTimeout time.Duration // for a request's headers, and the longest silence in its body
	MaxStored   int64         // bytes of a response that is kept for replay

	// These bound what one gateway holds at once.
	MaxCalls       int64
	MaxBuffered    int64 // bytes of large request bodies once parsed, and of large answers
	MaxSpooled     int64 // bytes in SpoolDir
	MaxConnections int64 // on each listener
}

// Audit configures the audit log.
type Audit struct {
	Retention    time.Duration
	File         string // "" for none, "-" for stdout
	MaskEmails   bool
	MaskPhones   bool
	MaskPatterns []*redact.Pattern
	MaxPayload   int // bytes of the arguments, and of the result, that a record keeps
}

// History names the long-term home of what Redis would otherwise keep until it expires.
type History struct {
	Postgres secret.Text // a URL, which may hold a password; zero for none
}

// Store selects the store: Redis if that field is set, or else the embedded store in Dir.
type Store struct {
	Dir      string
	Redis    secret.Text // a URL, which may hold a password
	TLS      *tls.Config
	Replicas int
	// FollowReplicas is set if the config gives no number of replicas, so that it depends on whether Redis has any.
	FollowReplicas bool
	ContinueOnLoss bool
	AllowEviction  bool
	Lease          time.Duration
	// ShareDir is set if other processes may use the store in Dir at the same time.
	ShareDir bool
}

// Auth lists the credentials that the gateway accepts besides its own tokens.
type Auth struct {
	Anonymous bool
	APIKeys   []APIKey
	Issuers   []Issuer
	TokenFrom []TokenPlace
	// These are nil unless they are configured.
	Introspection *Introspection
	AuthZEN       *AuthZEN
	// AuthorizationServers are the issuers at which MCP clients are told to sign in.
	AuthorizationServers []string
}

// APIKey is a fixed credential of one agent.
type APIKey struct {
	Agent  string
	Key    secret.Text
	Scopes []string
}

// Issuer is a source of JWTs. At most one of JWKSURL, PublicKeys and HMACSecret is
// set. With none, Issuer is a URL, and its keys are found by discovery.
type Issuer struct {
	Issuer   string
	Audience string
	// ClientIDs are accepted, as Audience is, in the client_id of a token that has no aud.
	ClientIDs  []string
	JWKSURL    string
	PublicKeys []crypto.PublicKey
	HMACSecret secret.Text
	TLS        *tls.Config // for JWKSURL; nil trusts the system's roots
	Claims     Claims
}

// Claims names the token claims that hold the caller's agent, user, run and scopes. A name
// is first looked up as it is, and then as a dotted path. Where a name is empty, the
// standard claim is used.
type Claims struct {
	Agent  string
	User   string
	Run    string
	Scopes string
}
