package idempotency

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// callerNames returns two names for who is calling. They differ only if the call forwards a JWT to
// the tool. The stable name takes just the JWT's issuer and subject, so a retry with a refreshed
// token still finds its action. The exact name takes the whole token. Only a call with the same
// exact name is given a stored answer, because the gateway cannot verify that JWT, and anyone could
// forge one with the same subject.
func callerNames(k *keyring.Keyring, c *call.Call) (stable, exact string) {
	stableParts := []string{"caller", c.Caller.Issuer, c.Caller.Agent, c.Caller.User}
	exactParts := slices.Clone(stableParts)
	for _, name := range credentialHeaders(c) {
		value := headerValue(name, c.Header[name])
		stableParts = append(stableParts, name, jwtSubject(value))
		exactParts = append(exactParts, name, value)
	}
	stable = k.Name(stableParts...)
	if slices.Equal(stableParts, exactParts) {
		return stable, stable
	}
	return stable, k.Name(exactParts...)
}

// credentialHeaders returns the names of the forwarded headers that tell callers apart, such as
// Authorization. It returns none if the gateway has authenticated the user itself.
func credentialHeaders(c *call.Call) []string {
	if c.Caller.User != "" {
		return nil
	}
	var names []string
	for name := range c.Header {
		if isCredential(name) {
			names = append(names, name)
		}
	}
	if names == nil && c.Header["Cookie"] != nil {
		return []string{"Cookie"}
	}
	slices.Sort(names)
	return names
}

var credentialSuffixes = []string{
	"Authorization", "Api-Key", "Apikey", "Api_key", "Api-Token", "Auth-Key", "Auth-Token", "Access-Key",
	"Access-Token", "Private-Token", "Subscription-Key",
}

func isCredential(name string) bool {
	return slices.ContainsFunc(credentialSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// jwtSubject returns the issuer and subject of a JWT, which stay the same when it is refreshed.
// It returns any other credential as it is.
func jwtSubject(credential string) string {
	parts := strings.SplitN(credential[strings.LastIndexByte(credential, ' ')+1:], ".", 4)
	if len(parts) != 3 {
		return credential
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	var claims struct {
		Issuer  string         `json:"iss"`
		Subject jsontext.Value `json:"sub"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Subject == nil {
		return credential
	}
	// No header holds a NUL, so this cannot equal another caller's credential.
	return "\x00" + claims.Issuer + "\x00" + string(claims.Subject)
}

// Caller returns a name for who is calling, which stays the same when a forwarded JWT is refreshed.
func (a *Actions) Caller(c *call.Call) string {
	stable, _ := callerNames(a.names.keys, c)
	return stable
}

// ExactCaller returns a name for who is calling, with exactly these credentials. A stored answer
// may be given only to a caller with the same name.
func (a *Actions) ExactCaller(c *call.Call) string {
	_, exact := callerNames(a.names.keys, c)
	return exact
}
