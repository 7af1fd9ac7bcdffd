package config

import (
	"crypto/tls"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Introspection is an RFC 7662 endpoint that says whether a token is valid, and whose it
// is.
type Introspection struct {
	URL          string
	ClientID     string
	ClientSecret secret.Text
	Audience     string
	Claims       Claims
	Timeout      time.Duration
	Cache        time.Duration // zero asks on every call
	TLS          *tls.Config
}

// AuthZEN is a decision point that is asked about every call.
type AuthZEN struct {
	URL     string // the base URL, with no trailing slash
	Headers map[string]secret.Text
	Timeout time.Duration
	Cache   time.Duration // zero asks on every call
	TLS     *tls.Config
}

// OAuth says how the gateway gets an upstream's access token.
type OAuth struct {
	TokenURL     string
	ClientID     string
	ClientSecret secret.Text
	// SecretInBody sends the client's credentials as form fields, not as Basic.
	SecretInBody bool
	// Exchange trades each caller's token for an upstream token for that caller (RFC
	// 8693). Without it, all callers share one token.
	Exchange bool
	Scopes   []string
	Audience string
	Resource string
	Timeout  time.Duration
	TLS      *tls.Config
}
