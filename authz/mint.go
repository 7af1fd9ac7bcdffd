package authz

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// ownIssuer is both the issuer and the audience of the gateway's own tokens.
const ownIssuer = "toolgw"

const (
	// leasedAudience is the audience of a leased token instead. A gateway that knows nothing of leases
	// therefore refuses it.
	leasedAudience = "toolgw:leased"
	// leasedTTL keeps a leased token from expiring, since its lease decides how long it works.
	leasedTTL = 10 * 365 * 24 * time.Hour
)

// Grant holds the claims of a token that the gateway issues. Only Agent is required.
type Grant struct {
	Agent  string
	User   string
	Run    string
	Launch string
	Scopes []string
	// TTL is how long the token is valid. The expiry is rounded up to a whole second. Zero
	// means one hour.
	TTL time.Duration
	// Leased makes a token that has no TTL, and works only while Leases holds its lease.
	Leased bool
}

// Mint returns a JWT that every gateway with this keyring accepts, and the id by
// which it can be revoked.
func Mint(k *keyring.Keyring, g Grant) (token, id string, err error) {
	if err := g.validate(); err != nil {
		return "", "", err
	}
	audience := ownIssuer
	if g.Leased {
		audience, g.TTL = leasedAudience, leasedTTL
	}
	now, id := time.Now(), call.NewID("tok")
	expiry := now.Add(cmp.Or(g.TTL, time.Hour)).Add(time.Second - 1)
	c := jwt.MapClaims{"iss": ownIssuer, "aud": audience, "jti": id, "iat": now.Unix(), "exp": expiry.Unix(), "sub": g.Agent}
	if g.User != "" {
		c["sub"], c["act"] = g.User, map[string]string{"sub": g.Agent}
	}
	if g.Run != "" {
		c["run_id"] = g.Run
	}
	if g.Launch != "" {
		c["launch_id"] = g.Launch
	}
	if len(g.Scopes) > 0 {
		c["scope"] = strings.Join(g.Scopes, " ")
	}
	token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString(k.TokenKeys()[0])
	if err != nil {
		return "", "", fmt.Errorf("signing the token: %w", err)
	}
	if len(token) > maxToken {
		return "", "", fmt.Errorf("with these scopes the token would be longer than %d bytes", maxToken)
	}
	return token, id, nil
}

// Caller returns who the holder of the grant's token is.
func (g Grant) Caller() call.Caller {
	return call.Caller{Issuer: ownIssuer, Agent: g.Agent, User: g.User, Run: g.Run, Launch: g.Launch, Scopes: g.Scopes}
}

func (g Grant) validate() error {
	if g.Agent == "" {
		return errors.New("a token needs an agent")
	}
	if g.TTL < 0 {
		return errors.New("a token's lifetime cannot be negative")
	}
	for _, part := range []struct{ what, name string }{{"agent", g.Agent}, {"user", g.User}, {"run", g.Run}, {"launch", g.Launch}} {
		if err := checkName(part.name); err != nil {
			return fmt.Errorf("the %s %w", part.what, err)
		}
	}
	for _, scope := range g.Scopes {
		if scope == "" || strings.ContainsFunc(scope, unicode.IsSpace) {
			return fmt.Errorf("the scope %q is not one word", scope)
		}
	}
	return nil
}

// newOwnIssuer returns the issuer that verifies the tokens of Mint for one audience. It allows no
// clock leeway, so a token expires exactly when the operator said it would.
func newOwnIssuer(k *keyring.Keyring, audience string) *issuer {
	i := &issuer{name: ownIssuer, audience: audience, leased: audience == leasedAudience, parser: newParser(0)}
	for _, key := range k.TokenKeys() {
		i.keys = append(i.keys, key)
	}
	return i
}
