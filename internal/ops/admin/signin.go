package admin

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// linkTime is how long a sign-in link can be used.
	linkTime      = 5 * time.Minute
	signInCommand = "console sign-in"
)

// LinkRequest asks for a link that signs its operator in to the console.
type LinkRequest struct {
	Reason string `json:"reason,omitempty"`
}

// Link signs an operator in to the console, once. Append its Path to the admin URL, and
// treat it as a credential.
type Link struct {
	ID      string    `json:"id"`
	Path    string    `json:"path"`
	Expires time.Time `json:"expires"`
}

// storedLink is a link that has not been used.
type storedLink struct {
	ID string `json:"id"`
	// Operator is the Operators.Digest of the operator who asked for the link.
	Operator string `json:"mark"`
}

// SignIn admits the operator of a token to the console, and records that in the audit log.
func (ops *Operators) SignIn(ctx context.Context, token string) (config.Operator, error) {
	return ops.signIn(ctx, token, "by token")
}

func (ops *Operators) signIn(ctx context.Context, token, how string) (config.Operator, error) {
	operator, err := ops.Admit(ctx, token, config.View, signInCommand)
	if err != nil {
		return config.Operator{}, err
	}
	_, err = operation{recorder: ops.recorder, operator: operator.Name, command: signInCommand, target: how}.commit(ctx)
	return operator, err
}

func (ops *Operators) linkKey(code string) string { return "link/" + ops.keys.Name("link", code) }

func (ops *Operators) makeLink(c echo.Context) error {
	request, err := decode[LinkRequest](c)
	if err != nil {
		return err
	}
	code := rand.Text()
	link := Link{ID: call.NewID("link"), Path: "/sign-in?code=" + code, Expires: time.Now().Add(linkTime).UTC().Truncate(time.Second)}
	key, stored := ops.linkKey(code), storedLink{ID: link.ID, Operator: ops.Digest(operatorOf(c))}
	write := store.Write{Key: key, Token: store.NewToken(), Value: keyring.SealValue(ops.keys, key, stored), TTL: linkTime}
	if _, err := ops.recorder.operation(c, "console", link.ID, request.Reason).commit(c.Request().Context(), write); err != nil {
		return err
	}
	return reply(c, http.StatusCreated, link)
}

// SignInByLink is SignIn for the code in a Link, which it uses up.
func (ops *Operators) SignInByLink(ctx context.Context, code string) (config.Operator, error) {
	key := ops.linkKey(code)
	record, err := store.GetOne(ctx, ops.store, key)
	if err != nil {
		return config.Operator{}, err
	}
	if link, err := keyring.UnsealValue[storedLink](ops.keys, key, record.Value); err == nil && ops.store.Now().Sub(record.Time) < linkTime {
		// The link is overwritten instead of deleted. If two requests deleted it at once, the
		// store would report success to both, and the link would work twice.
		spent, err := store.Swap(ctx, ops.store, store.Write{Key: key, If: record.Token, Token: store.NewToken(), Value: []byte("used"), TTL: linkTime})
		if err != nil {
			return config.Operator{}, err
		}
		if operator, ok := ops.ByDigest(link.Operator); ok && spent.Applied {
			return ops.signIn(ctx, operator.Token.Reveal(), "by "+link.ID)
		}
	}
	return config.Operator{}, operation{recorder: ops.recorder, command: signInCommand}.refuseStranger(ctx,
		refusef(http.StatusUnauthorized, "this link has been used or has expired; `toolgw console` prints another"))
}
