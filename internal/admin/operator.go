package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/wire"
)

const (
	operatorKey = "operator"
	maxText     = 1 << 10
)

// require admits the operators who have a permission, and audits each refusal.
func (s *Server) require(permission config.Permission) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			header := c.Request().Header
			token, _ := wire.Bearer(cmp.Or(header.Get(wire.TokenHeader), header.Get("Authorization")))
			i := slices.IndexFunc(s.Operators, func(o config.Operator) bool { return o.Token.Matches(token) })
			attempt := operation{server: s, command: c.Request().Method + " " + c.Path()}
			if i < 0 {
				c.Response().Header().Set("WWW-Authenticate", `Bearer realm="toolgw admin"`)
				return attempt.refuse(c, refusef(http.StatusUnauthorized, "an operator's token is needed, and this is not one"))
			}
			operator := s.Operators[i]
			c.Set(operatorKey, operator.Name)
			if attempt.operator = operator.Name; !slices.Contains(operator.Can, permission) {
				return attempt.refuse(c, refusef(http.StatusForbidden, "operator %s lacks the permission %s", operator.Name, permission))
			}
			return next(c)
		}
	}
}

// operation is something that an operator asks for.
type operation struct {
	server                            *Server
	operator, command, target, reason string
}

func (s *Server) operation(c echo.Context, command, target, reason string) operation {
	operator, _ := c.Get(operatorKey).(string)
	return operation{server: s, operator: operator, command: command, target: target, reason: s.text(reason)}
}

// text makes an operator's words fit for the log.
func (s *Server) text(words string) string {
	words = s.Redactor.Text(words)
	return strings.ToValidUTF8(words[:min(len(words), maxText)], "")
}

func (o operation) commit(refused string) idempotency.Commit {
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		// The log would keep the record, and apply the writes, long after the
		// operator was told that they failed.
		if err := o.server.Audit.Err(); err != nil {
			return nil, err
		}
		return o.server.Audit.Append(ctx, audit.Record{
			ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(),
			Operation: &audit.Operation{
				Operator: o.operator, Command: o.command, Target: o.server.text(o.target), Reason: o.reason, Refused: refused,
			},
		}, with...)
	}
}

// do records the operation and then carries it out, even if the operator hangs up.
func (o operation) do(c echo.Context, action func(context.Context) error) error {
	ctx := context.WithoutCancel(c.Request().Context())
	if _, err := o.commit("")(ctx); err != nil {
		return err
	}
	if err := action(ctx); err != nil {
		return o.refuse(c, err)
	}
	return nil
}

// refuse records why the operation was not carried out, and returns that error.
func (o operation) refuse(c echo.Context, err error) error {
	_, _ = o.commit(o.server.text(err.Error()))(c.Request().Context()) // the refusal stands either way
	return err
}
