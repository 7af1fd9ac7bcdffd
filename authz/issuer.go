package authz

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/config"
)

const (
	maxToken = 16 << 10
	// leeway allows for an issuer's clock being a little off.
	leeway = 5 * time.Second
)

// These errors are shown to agents. The libraries' errors are not, because they quote the
// token.
var (
	errTokenSize  = fmt.Errorf("its token is longer than %d bytes", maxToken)
	errMalformed  = errors.New("its token is not a well-formed JWT")
	errCritical   = errors.New("its token has a crit header, which the gateway does not support")
	errType       = errors.New("its token's type says that it is not an access token")
	errAlgorithm  = errors.New("its token's algorithm does not fit the issuer's keys")
	errUnknownKey = errors.New("its token is signed with a key that the issuer does not publish")
	errSignature  = errors.New("its token's signature is wrong")
	errAudience   = errors.New("its token is for the wrong audience")
	errExpired    = errors.New("its token has expired")
	errEarly      = errors.New("its token is not valid yet")
	errNoExpiry   = errors.New("its token has no exp claim")
)

// issuer verifies the tokens of one entry of the config.
type issuer struct {
	name      string
	audience  string
	clientIDs []string
	names     config.Claims
	parser    *jwt.Parser
	keys      []jwt.VerificationKey
	jwks      *jwks // nil if the keys are fixed
	// leased is set if its tokens need a lease.
	leased bool
}

func newIssuer(cfg config.Issuer, source *jwks) *issuer {
	i := &issuer{name: cfg.Issuer, audience: cfg.Audience, clientIDs: cfg.ClientIDs, names: cfg.Claims, parser: newParser(leeway), jwks: source}
	for _, key := range cfg.PublicKeys {
		i.keys = append(i.keys, key)
	}
	if !cfg.HMACSecret.IsZero() {
		i.keys = append(i.keys, []byte(cfg.HMACSecret.Reveal()))
	}
	return i
}

// newParser returns a parser that checks a token's signature and its times. The issuer needs no
// check, because the token's own claim has chosen the keys.
func newParser(leeway time.Duration) *jwt.Parser {
	return jwt.NewParser(jwt.WithExpirationRequired(), jwt.WithLeeway(leeway), jwt.WithJSONNumber(), jwt.WithStrictDecoding())
}

// verifyAny accepts a token if any of the config's entries for its issuer does. It tries the
// keys that are already known before it waits for a fetch.
func verifyAny(ctx context.Context, entries []*issuer, token string, payload []byte) (verified, error) {
	if len(token) > maxToken {
		return verified{}, errTokenSize
	}
	var refusal error
	var needFetch []*issuer
	for _, i := range entries {
		v, err := i.verify(token, payload)
		switch {
		case err == nil:
			return v, nil
		case errors.Is(err, errUnknownKey):
			needFetch = append(needFetch, i)
		default:
			refusal = moreSpecific(refusal, err)
		}
	}
	for _, i := range needFetch {
		v, err := i.verifyAfterFetch(ctx, token, payload)
		if err == nil {
			return v, nil
		}
		refusal = moreSpecific(refusal, err)
	}
	return verified{}, refusal
}

// moreSpecific returns the error of the entry that came closer to accepting the token.
func moreSpecific(a, b error) error {
	rank := func(err error) int {
		if errors.Is(err, errNoKeys) {
			return 6
		}
		if i := slices.Index([]error{nil, errAlgorithm, errUnknownKey, errSignature, errAudience}, err); i >= 0 {
			return i
		}
		return 5
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}

func (i *issuer) verifyAfterFetch(ctx context.Context, token string, payload []byte) (verified, error) {
	fetchErr := i.jwks.refresh(ctx)
	v, err := i.verify(token, payload)
	if errors.Is(err, errUnknownKey) && fetchErr != nil {
		return verified{}, fmt.Errorf("%w: %w", errNoKeys, fetchErr)
	}
	return v, err
}

// verify checks a token with the keys that are already known. It returns errUnknownKey only if
// the issuer has a JWKS, so that a fetch could help.
func (i *issuer) verify(token string, payload []byte) (verified, error) {
	parsed, err := i.parser.Parse(token, i.keysFor)
	if err != nil {
		return verified{}, i.explain(parsed, err)
	}
	audience, err := i.audienceOf(parsed.Claims.(jwt.MapClaims))
	if err != nil {
		return verified{}, err
	}
	caller, err := readCaller(payload, i.names)
	if err != nil {
		return verified{}, err
	}
	caller.Issuer = i.name
	expiry, _ := parsed.Claims.GetExpirationTime() // the parser required it
	until := expiry.Time
	if i.jwks != nil && time.Until(until) > jwksInterval {
		until = time.Now().Add(jwksInterval)
	}
	return verified{caller: caller, audience: audience, client: clientOf(parsed), until: until, leased: i.leased}, nil
}

// audienceOf says where a token is valid. Amazon Cognito's access tokens have no aud, and are
// checked by their client_id, as Cognito's documentation asks.
func (i *issuer) audienceOf(c jwt.MapClaims) (audience, error) {
	if client, _ := c["client_id"].(string); c["aud"] == nil && c["token_use"] == "access" &&
		client != "" && (client == i.audience || slices.Contains(i.clientIDs, client)) {
		return audience{everywhere: true}, nil
	}
	aud, _ := c.GetAudience() // a malformed claim names no audience
	return readAudience(aud, i.audience)
}

// keysFor returns the keys that may have signed a token with this header.
func (i *issuer) keysFor(t *jwt.Token) (any, error) {
	if _, ok := t.Header["crit"]; ok {
		return nil, errCritical
	}
	if typ, ok := t.Header["typ"]; ok {
		if text, _ := typ.(string); !isAccessType(text) {
			return nil, errType
		}
	}
	keys := i.keys
	if i.jwks != nil {
		var err error
		if keys, err = i.jwks.keysFor(t); err != nil {
			return nil, err
		}
	}
	var set jwt.VerificationKeySet
	for _, key := range keys {
		if fits(t.Method, key) {
			set.Keys = append(set.Keys, key)
		}
	}
	if len(set.Keys) == 0 {
		return nil, errAlgorithm
	}
	return set, nil
}

func isAccessType(typ string) bool {
	typ = strings.TrimPrefix(strings.ToLower(typ), "application/")
	return typ == "jwt" || typ == "at+jwt" || typ == "jose"
}

// fits reports whether a key is of the right type for an algorithm. No key fits the algorithm
// "none".
func fits(method jwt.SigningMethod, key jwt.VerificationKey) (ok bool) {
	switch method := method.(type) {
	case *jwt.SigningMethodHMAC:
		_, ok = key.([]byte)
	case *jwt.SigningMethodRSA, *jwt.SigningMethodRSAPSS:
		_, ok = key.(*rsa.PublicKey)
	case *jwt.SigningMethodECDSA:
		public, isEC := key.(*ecdsa.PublicKey)
		ok = isEC && public.Params().BitSize == method.CurveBits
	case *jwt.SigningMethodEd25519:
		_, ok = key.(ed25519.PublicKey)
	}
	return ok
}

// explain turns the parser's error into one that can be shown to the agent.
func (i *issuer) explain(t *jwt.Token, err error) error {
	for _, own := range []error{errMalformed, errCritical, errType, errAlgorithm, errUnknownKey} {
		if errors.Is(err, own) {
			return own
		}
	}
	switch {
	case errors.Is(err, jwt.ErrTokenUnverifiable):
		return errAlgorithm
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		if i.jwks != nil && t.Header["kid"] == nil {
			return errUnknownKey // without a kid, a wrong signature may mean that the keys were rotated
		}
		return errSignature
	case errors.Is(err, jwt.ErrTokenExpired):
		return errExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return errEarly
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return errNoExpiry
	}
	return errMalformed
}
