package authz

import (
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// Store returns a call's caller as it can be kept, so that the gateway can make the call later in its name.
func (a *Authenticator) Store(c *call.Call) call.StoredCaller {
	from := c.Caller
	stored := call.StoredCaller{
		Issuer: from.Issuer, Agent: from.Agent, User: from.User, Run: from.Run, TokenID: from.TokenID,
		Scopes: from.Scopes, Chain: from.Chain, Claims: from.Claims, Anonymous: from.Anonymous,
	}
	if id := digestOf(c.Credential.Token); a.apiKeys[id].Agent != "" {
		stored.APIKey = a.nameOfKey(id)
	}
	return stored
}

func (a *Authenticator) nameOfKey(id digest) string { return a.keys.Name("api key", string(id[:])) }

// restore returns a stored caller if the config still trusts whatever vouched for it. Its token was valid when the
// call was made, so its expiry does not count. A revocation does, and is checked as for any call.
func (a *Authenticator) restore(stored *call.StoredCaller) (call.Caller, *call.Problem) {
	caller := call.Caller{
		Issuer: stored.Issuer, Agent: stored.Agent, User: stored.User, Run: stored.Run, TokenID: stored.TokenID,
		Scopes: stored.Scopes, Chain: stored.Chain, Claims: stored.Claims, Anonymous: stored.Anonymous,
	}
	trusted, what := len(a.issuers[stored.Issuer]) > 0, "the issuer of its token"
	switch {
	case stored.Anonymous:
		trusted, what = a.anonymous, "calls without a credential"
	case stored.APIKey != "":
		trusted, what = false, "its API key"
		for id, now := range a.apiKeys {
			if now.Agent == stored.Agent && a.nameOfKey(id) == stored.APIKey {
				trusted, caller.Scopes = true, now.Scopes
			}
		}
	case strings.HasPrefix(stored.Issuer, introspectedIssuer):
		trusted = a.introspector != nil
	}
	if !trusted {
		return call.Caller{}, call.Refusef(call.Unauthenticated, "This call was not sent, because the config no longer accepts %s.", what)
	}
	return caller, nil
}
