package authz

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	maxName  = 256 // of an agent, a user, a run or a token id, in bytes
	maxChain = 16

	spiffeScheme = "spiffe://"
)

var (
	errNoAgent = errors.New("its token names no agent")
	errActor   = errors.New("its token has an act claim that is not an object with a sub or a client_id")
	errBound   = errors.New("its token is bound to a key (by cnf or DPoP), and the gateway cannot check that the caller holds that key")
	errChain   = fmt.Errorf("its token has more than %d actors", maxChain)
	errScopes  = errors.New("its token's scopes are neither a string nor a list of strings")
)

// unverifiedIssuer returns the iss claim and the payload of a JWT without verifying either. It
// accepts sloppy encodings. Otherwise a malformed token of a trusted issuer would pass for the
// upstream's own credential and be forwarded, instead of being refused.
//
// A SPIFFE token need not have iss. Its issuer is then the trust domain of its subject, such as
// spiffe://example.org.
func unverifiedIssuer(token string) (issuer string, payload []byte) {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || len(payload) == 0 {
		return "", nil
	}
	var named struct {
		Issuer  string         `json:"iss"`
		Subject jsontext.Value `json:"sub"`
	}
	_ = json.Unmarshal(payload, &named, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var subject string
	if named.Issuer == "" && json.Unmarshal(named.Subject, &subject) == nil && strings.HasPrefix(subject, spiffeScheme) {
		domain, _, _ := strings.Cut(subject[len(spiffeScheme):], "/")
		return spiffeScheme + domain, payload
	}
	return named.Issuer, payload
}

// claims is a JSON object whose values keep their exact text.
type claims map[string]jsontext.Value

// readCaller builds a caller from a verified payload. It leaves Issuer empty.
func readCaller(payload []byte, names config.Claims) (call.Caller, error) {
	var c claims
	if json.Unmarshal(payload, &c) != nil {
		return call.Caller{}, errMalformed
	}
	if c.markNonAccessToken() {
		return call.Caller{}, errType
	}
	if c.find("cnf") != nil { // its issuer counts on a stolen copy being useless (RFC 7800)
		return call.Caller{}, errBound
	}
	caller := call.Caller{Claims: payload}
	var errs [6]error
	caller.Chain, errs[0] = c.chain()
	caller.Agent, caller.User, errs[1] = c.agentAndUser(names, caller.Chain)
	caller.Run, errs[2] = c.name(cmp.Or(names.Run, "run_id"))
	caller.TokenID, errs[3] = c.firstName("jti", "uti") // Microsoft Entra says uti
	caller.Scopes, errs[4] = c.scopes(names.Scopes)
	caller.Launch, errs[5] = c.name("launch_id")
	return caller, cmp.Or(errs[:]...)
}

// markNonAccessToken reports whether the claims mark the token as an ID, refresh or logout
// token. Keycloak and Cognito mark these in the claims only, and give them the same header as
// an access token.
func (c claims) markNonAccessToken() bool {
	typ, _ := c.name("typ")
	use, _ := c.name("token_use")
	return use == "id" || slices.Contains([]string{"ID", "Refresh", "Offline", "Logout"}, typ)
}

func (c claims) agentAndUser(names config.Claims, chain []string) (agent, user string, err error) {
	var errs [3]error
	var subject string
	subject, errs[0] = c.name("sub")
	switch {
	case names.Agent != "":
		agent, errs[1] = c.name(names.Agent)
	case len(chain) > 0:
		agent = chain[0]
	default: // Duende gives no sub to a client that acts for itself
		agent, errs[1] = c.firstName("sub", "client_id")
	}
	switch {
	case names.User != "":
		user, errs[2] = c.name(names.User)
	case len(chain) > 0 || subject != agent:
		// Keep the subject as the user. Otherwise all users of one agent would count as one
		// caller, and would get each other's stored responses.
		user = subject
	}
	if err = cmp.Or(errs[:]...); err == nil && agent == "" {
		err = errNoAgent
	}
	return agent, user, err
}

// chain lists the actors of nested act claims, the outermost first.
func (c claims) chain() ([]string, error) {
	var chain []string
	for act := c.find("act"); act != nil; {
		if len(chain) == maxChain {
			return nil, errChain
		}
		var actor claims
		if json.Unmarshal(act, &actor) != nil {
			return nil, errActor
		}
		name, err := actor.firstName("sub", "client_id") // Duende names an actor by client_id
		if err != nil || name == "" {
			return nil, cmp.Or(err, errActor)
		}
		chain, act = append(chain, name), actor.find("act")
	}
	return chain, nil
}

func (c claims) scopes(claim string) ([]string, error) {
	value := c.find(cmp.Or(claim, "scope"))
	if value == nil && claim == "" {
		value = c.find("scp")
	}
	if value == nil {
		return nil, nil
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return strings.Fields(text), nil
	}
	var list []string
	if json.Unmarshal(value, &list) != nil {
		return nil, errScopes
	}
	return list, nil
}

// name reads a claim that holds a name or an id. It may be a string or a number, which keeps
// its exact digits. An absent claim gives "".
func (c claims) name(claim string) (string, error) {
	value := c.find(claim)
	text := string(value)
	if value != nil && value.Kind() != '0' && json.Unmarshal(value, &text) != nil {
		return "", fmt.Errorf("its token's %s claim is neither a string nor a number", claim)
	}
	if err := checkName(text); err != nil {
		return "", fmt.Errorf("its token's %s claim %w", claim, err)
	}
	return text, nil
}

// firstName is name for the first of two claims that the token has.
func (c claims) firstName(claim, other string) (string, error) {
	if name, err := c.name(claim); name != "" || err != nil {
		return name, err
	}
	return c.name(other)
}

// find returns a claim's value. It tries the name as it is, and then as a dotted path such as
// ctx.user.id. A step of the path may itself hold dots, as the first does in
// kubernetes.io.pod.name. Null counts as absent.
func (c claims) find(claim string) jsontext.Value {
	if value, ok := c[claim]; ok && value.Kind() != 'n' {
		return value
	}
	for i, r := range claim {
		var inner claims
		if r != '.' || json.Unmarshal(c[claim[:i]], &inner) != nil {
			continue
		}
		if value := inner.find(claim[i+1:]); value != nil {
			return value
		}
	}
	return nil
}

// checkName refuses names that an operator could not type to revoke them.
func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("is longer than %d bytes", maxName)
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("is not printable text")
	}
	// Trimming it would let whoever is called "ann " pass for "ann".
	if call.TrimName(name) != name {
		return errors.New("begins or ends with white space")
	}
	return nil
}
