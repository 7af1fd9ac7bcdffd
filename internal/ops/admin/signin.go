package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	linkTime      = 5 * time.Minute
	signInCommand = "console sign-in"
)

// LinkRequest asks for a link that signs its operator in to the console.
type LinkRequest struct {
	Reason string `json:"reason,omitempty"`
}

// Link works once. Its Path, which is a credential, goes after the admin URL.
type Link struct {
	ID      string    `json:"id"`
	Path    string    `json:"path"`
	Expires time.Time `json:"expires"`
}

// storedLink is a link that has not been used.
type storedLink struct {
	ID   string `json:"id"`
	Mark string `json:"mark"`
}

// TokenOf returns the operator's token that a request carries, if any.
func TokenOf(r *http.Request) string {
	token, _ := httpio.Bearer(cmp.Or(r.Header.Get(httpio.TokenHeader), r.Header.Get("Authorization")))
	return token
}

// Admit returns the operator of a token, if they have a permission. It audits each
// refusal as one of command.
func (s *Server) Admit(ctx context.Context, token string, permission config.Permission, command string) (config.Operator, error) {
	attempt := operation{server: s, command: command}
	i := slices.IndexFunc(s.Operators, func(o config.Operator) bool { return o.Token.Matches(token) })
	if i < 0 {
		return config.Operator{}, attempt.refused(ctx, refusef(http.StatusUnauthorized, "an operator's token is needed, and this is not one"))
	}
	operator := s.Operators[i]
	if attempt.operator = operator.Name; !slices.Contains(operator.Can, permission) {
		return config.Operator{}, attempt.refused(ctx, refusef(http.StatusForbidden, "operator %s lacks the permission %s", operator.Name, permission))
	}
	return operator, nil
}

// Mark stands for an operator with their present token, on every replica. The token
// cannot be had from it.
func (s *Server) Mark(o config.Operator) string {
	return s.Keys.Name("operator", o.Name, o.Token.Reveal())
}

// Marked reverses Mark, unless the operator has been removed or has another token.
func (s *Server) Marked(mark string) (config.Operator, bool) {
	for _, o := range s.Operators {
		if subtle.ConstantTimeCompare([]byte(s.Mark(o)), []byte(mark)) == 1 {
			return o, true
		}
	}
	return config.Operator{}, false
}

// SignIn admits the operator of a token to the console, on the record.
func (s *Server) SignIn(ctx context.Context, token string) (config.Operator, error) {
	return s.signIn(ctx, token, "by token")
}

func (s *Server) signIn(ctx context.Context, token, how string) (config.Operator, error) {
	operator, err := s.Admit(ctx, token, config.View, signInCommand)
	if err == nil {
		_, err = operation{server: s, operator: operator.Name, command: signInCommand, target: how}.commit("")(ctx)
	}
	return operator, err
}

func (s *Server) linkKey(code string) string { return "link/" + s.Keys.Name("link", code) }

func (s *Server) makeLink(c echo.Context) error {
	request, err := decode[LinkRequest](c)
	if err != nil {
		return err
	}
	code := rand.Text()
	link := Link{ID: call.NewID("link"), Path: "/sign-in?code=" + code, Expires: time.Now().Add(linkTime).UTC().Truncate(time.Second)}
	key, stored := s.linkKey(code), storedLink{ID: link.ID, Mark: s.Mark(operatorOf(c))}
	write := store.Write{Key: key, Token: store.NewToken(), Value: keyring.SealValue(s.Keys, key, stored), TTL: linkTime}
	if _, err := s.operation(c, "console", link.ID, request.Reason).commit("")(c.Request().Context(), write); err != nil {
		return err
	}
	return reply(c, http.StatusCreated, link)
}

// SignInByLink is SignIn for the code in a Link, which it uses up.
func (s *Server) SignInByLink(ctx context.Context, code string) (config.Operator, error) {
	key := s.linkKey(code)
	record, err := store.GetOne(ctx, s.Store, key)
	if err != nil {
		return config.Operator{}, err
	}
	if link, err := keyring.UnsealValue[storedLink](s.Keys, key, record.Value); err == nil {
		// Overwritten and not deleted, since two deletions would both count as applied.
		spent, err := store.Swap(ctx, s.Store, store.Write{Key: key, If: record.Token, Token: store.NewToken(), Value: []byte("used"), TTL: linkTime})
		if err != nil {
			return config.Operator{}, err
		}
		if operator, ok := s.Marked(link.Mark); ok && spent.Applied {
			return s.signIn(ctx, operator.Token.Reveal(), "by "+link.ID)
		}
	}
	return config.Operator{}, operation{server: s, command: signInCommand}.refused(ctx,
		refusef(http.StatusUnauthorized, "this link has been used or has expired; `toolgw console` prints another"))
}
