// Package config reads the gateway's configuration, strictly, into one
// immutable snapshot in which every default and override is already applied.
package config

import (
	"crypto"
	"crypto/tls"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Config is a snapshot. Nothing changes it after it is loaded.
type Config struct {
	// Listen, and that of Admin, is HOST:PORT, or UnixPrefix and an absolute path.
	Listen string
	TLS    *tls.Config // nil for plain HTTP
	// Hosts and Origins are accepted in the Host and Origin headers besides the
	// loopback ones. "*" accepts all.
	Hosts   []string
	Origins []string

	// Secrets is newest first. It is empty when the store's folder keeps the secret.
	Secrets []secret.Text
	// Known is every credential in the config, for redaction.
	Known []secret.Text

	Requests  Requests
	Audit     Audit
	Admin     Admin
	Store     Store
	Auth      Auth
	Rules     []Rule
	Policy    Policy
	Approvals Approvals
	Hooks     []Hook
	// Upstreams has the longest mount first.
	Upstreams []*Upstream

	// Warnings are things that work but that an operator should know.
	Warnings []string
	Sources  Sources
}

// Requests bounds what an agent may send and what the gateway keeps of an answer.
type Requests struct {
	MaxBody     int64         // of a request that is read, before and after decompression
	MaxUpload   int64         // of a request that no policy reads
	SpoolDir    string        // for bodies over MaxBody; empty for the system's temporary folder
	MaxDepth    int           // of JSON
	ReadTimeout time.Duration // for a request's headers, and the longest silence in its body
	MaxStored   int64         // of a response that is kept for replay

	// These bound what one gateway holds at once.
	MaxCalls       int64
	MaxBuffered    int64 // bytes of large bodies, and as many of large answers
	MaxSpooled     int64 // bytes in SpoolDir
	MaxConnections int64 // of each listener
}

// Audit configures the audit log.
type Audit struct {
	Retention  time.Duration
	File       string // "" for none, "-" for stdout
	MaskEmails bool
	MaskPhones bool
}

// Admin configures the operators' listener.
type Admin struct {
	Listen    string
	TLS       *tls.Config
	Operators []Operator
}

// Operator is a person who may use the admin API.
type Operator struct {
	Name  string
	Token secret.Text
	Can   []Permission
}

// Permission is a kind of thing that an operator may do.
type Permission string

// The permissions.
const (
	View    Permission = "view"
	Approve Permission = "approve"
	Operate Permission = "operate"
)

// Store names the back end: Redis if it is set, else the embedded one in Dir.
type Store struct {
	Dir           string
	Redis         secret.Text // a URL, which may hold a password
	TLS           *tls.Config
	Replicas      int
	AllowEviction bool
	Lease         time.Duration
}

// Auth lists the credentials that the gateway accepts besides its own tokens.
type Auth struct {
	Anonymous bool
	APIKeys   []APIKey
	Issuers   []Issuer
	// These are nil unless they are configured.
	Introspection *Introspection
	AuthZEN       *AuthZEN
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
	Issuer     string
	Audience   string
	JWKSURL    string
	PublicKeys []crypto.PublicKey
	HMACSecret secret.Text
	TLS        *tls.Config // for JWKSURL; nil trusts the system's roots
	Claims     Claims
}

// Claims names the claims that hold a caller's parts. A name is looked up whole
// and then as a dotted path. An empty one leaves the standard reading.
type Claims struct {
	Agent  string
	User   string
	Run    string
	Scopes string
}
