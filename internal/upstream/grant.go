package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
)

var errNoGrant = errors.New("the request has no access token for this upstream")

// Grant lets one call's requests through to the endpoint that made it. It is safe
// for concurrent use. The zero Grant suits an endpoint with no OAuth.
type Grant struct {
	// Waited is set if the token had to be fetched, so that time has passed.
	Waited bool
	loan   *loan
}

// loan is the tokens that one call has been lent.
type loan struct {
	from    *tokenCache
	subject secret.Text // empty for client credentials

	mu     sync.Mutex
	tokens []*token // the newest last
}

// Authorize gets the access token with which a call is to be sent. With a
// problem, nothing has gone to the upstream.
func (e *Endpoint) Authorize(ctx context.Context, c *call.Call) (Grant, *call.Problem) {
	if e.tokens == nil {
		return Grant{}, nil
	}
	l := &loan{from: e.tokens}
	if e.tokens.server.Exchange && !c.Caller.Self { // the gateway has only its client credentials
		// Only a token has claims. An API key is for the gateway's eyes alone.
		if c.Caller.Anonymous || c.Caller.Claims == nil {
			return Grant{}, call.Refusef(call.Denied, "This call was not sent, because %s is called in each caller's own name, "+
				"which takes an access token from your identity provider. An API key or no credential will not do.", c.Upstream)
		}
		l.subject = secret.New(c.Credential.Token)
	}
	t, waited, err := e.tokens.get(ctx, l.subject)
	if err != nil {
		return Grant{Waited: waited}, tokenProblem(c.Upstream, err)
	}
	l.tokens = []*token{t}
	return Grant{Waited: waited, loan: l}, nil
}

func tokenProblem(upstream string, err error) *call.Problem {
	p := call.Refusef(call.Unavailable, "This call was not sent, because the gateway could not get an access token for %s. "+
		"Wait a moment and send the same call again.", upstream)
	if errors.Is(err, errExchangeRefused) {
		p = call.Refusef(call.Denied, "This call was not sent, because the identity provider refused to exchange "+
			"your token for one that %s accepts.", upstream)
	}
	p.Cause = err
	return p
}

// Tokens returns the access tokens that the call has been lent so far, for
// redaction. Endpoint.Do may add one.
func (g Grant) Tokens() []string {
	if g.loan == nil {
		return nil
	}
	g.loan.mu.Lock()
	defer g.loan.mu.Unlock()
	var values []string
	for _, t := range g.loan.tokens {
		values = append(values, t.value.Reveal())
	}
	return values
}

func (l *loan) current() *token {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tokens[len(l.tokens)-1]
}

// renew returns another token than the one that the upstream rejected, or nil.
func (l *loan) renew(ctx context.Context, rejected *token) *token {
	t, _, err := l.from.get(ctx, l.subject)
	if err != nil || t.value.Reveal() == rejected.value.Reveal() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.tokens, t) {
		l.tokens = append(l.tokens, t)
	}
	return t
}
