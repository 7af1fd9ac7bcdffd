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

// callerNames digests who is calling, twice. Calls with the same broad name can
// be one action. Only a call with the same exact name may be handed its answer:
// the broad one trusts a forwarded JWT that the gateway cannot verify.
func callerNames(k *keyring.Keyring, c *call.Call) (broad, exact string) {
	broadParts := []string{"caller", c.Caller.Issuer, c.Caller.Agent, c.Caller.User}
	exactParts := slices.Clone(broadParts)
	for _, name := range credentialHeaders(c) {
		value := headerValue(name, c.Header[name])
		broadParts = append(broadParts, name, subjectOf(value))
		exactParts = append(exactParts, name, value)
	}
	broad = k.Name(broadParts...)
	if slices.Equal(broadParts, exactParts) {
		return broad, broad
	}
	return broad, k.Name(exactParts...)
}

// credentialHeaders names the forwarded headers that tell callers apart. There
// are none when the gateway knows the user.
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

// subjectOf returns the issuer and subject of a JWT, which outlast a refresh,
// and any other credential as it is.
func subjectOf(credential string) string {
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

// Caller names who is calling, in a way that outlasts a refresh of a forwarded JWT.
func (a *Actions) Caller(c *call.Call) string {
	broad, _ := callerNames(a.keys, c)
	return broad
}

// ExactCaller names who may be handed the answer to a call.
func (a *Actions) ExactCaller(c *call.Call) string {
	_, exact := callerNames(a.keys, c)
	return exact
}
