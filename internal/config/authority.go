package config

import (
	"crypto/tls"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Introspection is an RFC 7662 endpoint that vouches for tokens.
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
	// Exchange trades each caller's token for one of its own (RFC 8693), in place
	// of one token for all.
	Exchange bool
	Scopes   []string
	Audience string
	Resource string
	Timeout  time.Duration
	TLS      *tls.Config
}

type fileIntrospection struct {
	URL          field[string]        `yaml:"url" required:"give the introspection endpoint" doc:"The RFC 7662 endpoint."`
	ClientID     field[string]        `yaml:"client_id" required:"give the gateway's client id" doc:"The gateway's client id."`
	ClientSecret field[secret.Text]   `yaml:"client_secret" required:"give the gateway's client secret" doc:"The gateway's client secret."`
	Audience     field[string]        `yaml:"audience" required:"give the aud that tokens have for this gateway" doc:"A value that the answer's aud must hold."`
	Claims       field[fileClaims]    `yaml:"claims" doc:"The claims to read in place of the standard ones."`
	Timeout      field[time.Duration] `yaml:"timeout" default:"2s" min:"1ms" max:"1m" doc:"How long to wait for an answer."`
	Cache        field[time.Duration] `yaml:"cache" default:"0" max:"1h" doc:"How long an active token is trusted without asking again."`
	TLS          field[clientTLS]     `yaml:"tls" doc:"How to connect over HTTPS."`
}

type fileAuthZEN struct {
	URL     field[string]        `yaml:"url" required:"give the decision point's base URL" doc:"The decision point's base URL."`
	Headers named[secret.Text]   `yaml:"headers" doc:"Headers that authenticate the gateway to it."`
	Timeout field[time.Duration] `yaml:"timeout" default:"2s" min:"1ms" max:"1m" doc:"How long to wait for an answer."`
	Cache   field[time.Duration] `yaml:"cache" default:"0" max:"1h" doc:"How long a permit stands for an equal call without asking again."`
	TLS     field[clientTLS]     `yaml:"tls" doc:"How to connect over HTTPS."`
}

type fileOAuth struct {
	TokenURL     field[string]        `yaml:"token_url" required:"give the token endpoint" doc:"The token endpoint."`
	ClientID     field[string]        `yaml:"client_id" required:"give the gateway's client id" doc:"The gateway's client id."`
	ClientSecret field[secret.Text]   `yaml:"client_secret" required:"give the gateway's client secret" doc:"The gateway's client secret."`
	ClientAuth   field[string]        `yaml:"client_auth" default:"basic" enum:"basic,body" doc:"Where the client's id and secret are sent."`
	Grant        field[string]        `yaml:"grant" default:"client_credentials" enum:"client_credentials,token_exchange" doc:"One token for all callers, or each caller's token exchanged for its own."`
	Scopes       list[string]         `yaml:"scopes" doc:"The scopes to ask for."`
	Audience     field[string]        `yaml:"audience" doc:"The audience to ask for."`
	Resource     field[string]        `yaml:"resource" doc:"The RFC 8707 resource to ask for."`
	Timeout      field[time.Duration] `yaml:"timeout" default:"5s" min:"1ms" max:"1m" doc:"How long to wait for a token."`
	TLS          field[clientTLS]     `yaml:"tls" doc:"How to connect to token_url."`
}

// authorityURL reads the URL of a server that is trusted with credentials.
func (r *resolver) authorityURL(f field[string]) string {
	u := r.httpURL(f, "use client_id and client_secret, or headers")
	if u == nil {
		return ""
	}
	if u.Scheme == "http" && !isLoopback(u.Hostname()) {
		r.warn(f.origin, "is plain http, so anyone on the network path can read its credentials and forge its answers; use https")
	}
	return u.String()
}

func (r *resolver) introspection(at field[fileIntrospection]) *Introspection {
	if !at.set {
		return nil
	}
	f := at.value
	return &Introspection{
		URL: r.authorityURL(f.URL), ClientID: f.ClientID.value, ClientSecret: r.secret(f.ClientSecret, 1), Audience: f.Audience.value,
		Claims: f.Claims.value.resolve(), Timeout: f.Timeout.value, Cache: f.Cache.value, TLS: r.clientTLS(f.TLS),
	}
}

func (r *resolver) authZEN(at field[fileAuthZEN]) *AuthZEN {
	if !at.set {
		return nil
	}
	f := at.value
	a := &AuthZEN{Headers: r.headers(f.Headers), Timeout: f.Timeout.value, Cache: f.Cache.value, TLS: r.clientTLS(f.TLS)}
	if r.authorityURL(f.URL) != "" {
		if a.URL = r.baseURL(f.URL).String(); strings.Contains(a.URL, "?") {
			r.fail(f.URL.origin, "must not have a query; a credential goes in headers")
		}
	}
	return a
}

func (r *resolver) oauth(at field[fileOAuth], u *Upstream) *OAuth {
	if !at.set {
		return nil
	}
	if _, fixed := u.Headers["Authorization"]; fixed {
		r.fail(at.origin, "cannot stand beside an Authorization in headers; choose one")
	}
	f := at.value
	return &OAuth{
		TokenURL: r.authorityURL(f.TokenURL), ClientID: f.ClientID.value, ClientSecret: r.secret(f.ClientSecret, 1),
		SecretInBody: f.ClientAuth.value == "body", Exchange: f.Grant.value == "token_exchange",
		Scopes: values(f.Scopes), Audience: f.Audience.value, Resource: f.Resource.value,
		Timeout: f.Timeout.value, TLS: r.clientTLS(f.TLS),
	}
}
