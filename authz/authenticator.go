package authz

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	apiKeyIssuer   = "toolgw:api-key"
	anonymousAgent = "anonymous"
	cachedTokens   = 4096
)

var (
	errNoCredential      = errors.New("it has no credential")
	errOperatorsToken    = errors.New("its token is an operator's, not an agent's")
	errUnknownCredential = errors.New("its credential is neither an API key of this gateway nor a JWT from an issuer that it trusts")
)

// digest is the SHA-256 of a credential. Maps use it as their key, so that they hold no secret
// and the time that a lookup takes reveals nothing about one.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

// verified is the cached result for a valid token: its caller, where it is valid, and the time
// when the token must be verified again.
type verified struct {
	caller   call.Caller
	audience audience
	// client is the one to which the token was issued, if the JWT or the introspection endpoint says.
	client string
	until  time.Time
	// leased is set if the token works only while its lease is held, which is checked on every use.
	leased bool
}

// isOperators reports whether the token was issued to the client with which operators sign in. Some
// providers add the agents' audience to every token, and no token may serve as both.
func (v verified) isOperators(cfg *config.Config) bool {
	oidc := cfg.Admin.OIDC
	return v.client != "" && oidc != nil && v.client == oidc.ClientID && strings.TrimPrefix(v.caller.Issuer, introspectedIssuer+":") == oidc.Issuer
}

// Authenticator turns credentials into callers. It is safe for concurrent use.
type Authenticator struct {
	anonymous bool
	keys      *keyring.Keyring
	apiKeys   map[digest]call.Caller
	issuers   map[string][]*issuer
	cache     *lru.Cache[digest, verified]
	// introspector checks the tokens that are neither API keys nor JWTs of a configured
	// issuer. It is nil unless introspection is configured.
	introspector *introspector
	leases       *Leases

	stop    context.CancelFunc
	running sync.WaitGroup
}

// NewAuthenticator accepts the credentials in cfg and the tokens that Mint makes
// with k. It fetches JWKS keys in the background until Close.
func NewAuthenticator(cfg config.Auth, k *keyring.Keyring, log *slog.Logger) *Authenticator {
	cache, _ := lru.New[digest, verified](cachedTokens) // fails only for a size below one
	ctx, stop := context.WithCancel(context.Background())
	a := &Authenticator{
		anonymous: cfg.Anonymous,
		keys:      k,
		apiKeys:   make(map[digest]call.Caller, len(cfg.APIKeys)),
		issuers:   map[string][]*issuer{ownIssuer: {newOwnIssuer(k, ownIssuer)}},
		cache:     cache,
		stop:      stop,

		introspector: newIntrospector(cfg, k),
	}
	for _, key := range cfg.APIKeys {
		a.apiKeys[digestOf(key.Key.Reveal())] = call.Caller{Issuer: apiKeyIssuer, Agent: key.Agent, Scopes: key.Scopes}
	}
	sources := map[endpoint]*jwks{}
	for _, entry := range cfg.Issuers {
		at := endpointOf(entry)
		if at != (endpoint{}) && sources[at] == nil {
			source := newJWKS(at, cache.Purge, log.With("issuer", entry.Issuer))
			sources[at] = source
			a.running.Go(func() { source.run(ctx) })
		}
		a.issuers[entry.Issuer] = append(a.issuers[entry.Issuer], newIssuer(entry, sources[at]))
	}
	return a
}

// AcceptLeased makes the authenticator accept leased tokens too. Call it before the first call is authenticated.
func (a *Authenticator) AcceptLeased(leases *Leases) {
	a.leases = leases
	a.issuers[ownIssuer] = append(a.issuers[ownIssuer], newOwnIssuer(a.keys, leasedAudience))
}

// Close stops fetching keys. Calls that are still running use the keys that were already
// fetched.
func (a *Authenticator) Close() {
	a.stop()
	a.running.Wait()
	if a.introspector != nil {
		a.introspector.remote.close()
	}
}

// Authenticate returns the caller that a credential belongs to. The problem has status 401 (407
// through the forward proxy), or 503 if the issuer's keys or the introspection endpoint cannot be reached.
// It never holds any part of the credential. cfg says which URLs are those of the upstreams.
func (a *Authenticator) Authenticate(ctx context.Context, cfg *config.Config, offered call.Credential) (call.Caller, *call.Problem) {
	if offered.Stored != nil {
		return a.restore(offered.Stored)
	}
	v, err := a.identify(ctx, offered.Token)
	if err == nil {
		err = v.audience.check(cfg, offered)
	}
	if err == nil && v.isOperators(cfg) {
		err = errOperatorsToken
	}
	if err == nil && v.leased {
		err = a.leases.check(ctx, v.caller.TokenID)
	}
	if err == nil {
		return v.caller, nil
	}
	if errors.Is(err, errNoLeases) {
		return call.Caller{}, call.CannotAsk("its store", err)
	}
	if errors.Is(err, errNoKeys) || errors.Is(err, errNoVerdict) {
		return call.Caller{}, call.CannotAsk("the token's issuer", err)
	}
	notOurs := errors.Is(err, errNoCredential) || errors.Is(err, errUnknownCredential)
	if notOurs && a.anonymous && !offered.Dedicated {
		return call.Caller{Agent: anonymousAgent, Anonymous: true}, nil
	}
	if offered.Proxy {
		problem := call.Refusef(call.Unauthenticated, "This call was not sent, because %v. "+
			"Give the proxy a valid credential, as the password in its URL or in Proxy-Authorization: Bearer.", err)
		problem.Status = http.StatusProxyAuthRequired
		return call.Caller{}, problem
	}
	return call.Caller{}, call.Refusef(call.Unauthenticated, "This call was not sent, because %v. "+
		"Send it again with a valid credential in Toolgw-Token or in Authorization: Bearer.", err)
}

// identify verifies a token. Its errors are shown to the agent, except errNoKeys
// and errNoVerdict.
func (a *Authenticator) identify(ctx context.Context, token string) (verified, error) {
	if token == "" {
		return verified{}, errNoCredential
	}
	id := digestOf(token)
	if caller, ok := a.apiKeys[id]; ok {
		return verified{caller: caller, audience: audience{everywhere: true}}, nil
	}
	if v, ok := a.cache.Get(id); ok && time.Now().Before(v.until) {
		return v, nil
	}
	name, payload := unverifiedIssuer(token)
	entries := a.issuers[name]
	if len(entries) == 0 && a.introspector != nil {
		// The introspector never returns errUnknownCredential. It cannot tell a revoked token
		// from one that it has never seen, and a revoked token must be neither let in as
		// anonymous nor forwarded to the upstream.
		return a.introspector.identify(ctx, id, token)
	}
	if len(entries) == 0 {
		return verified{}, errUnknownCredential
	}
	v, err := verifyAny(ctx, entries, token, payload)
	if err != nil {
		return verified{}, err
	}
	v.caller.TokenID = tokenID(a.keys, v.caller.TokenID, token)
	a.cache.Add(id, v)
	return v, nil
}

// tokenID returns the name by which a token is revoked. That is the id which the token claims, or
// else a keyed hash. The hash of a JWT leaves out the signature, because whoever holds a token with an
// ECDSA signature can make a second signature that is valid too.
func tokenID(k *keyring.Keyring, claimed, token string) string {
	if claimed != "" {
		return claimed
	}
	if issuer, payload := unverifiedIssuer(token); issuer != "" {
		token = string(payload)
	}
	return "hash_" + k.Name("token", token)
}
