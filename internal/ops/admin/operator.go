package admin

import (
	"context"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	operatorKey = "operator"
	maxText     = 1 << 10
)

// require admits the operators who have a permission, and audits each refusal.
func (s *Server) require(permission config.Permission) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			r := c.Request()
			operator, err := s.Admit(r.Context(), TokenOf(r), permission, r.Method+" "+c.Path())
			if err != nil {
				return err
			}
			c.Set(operatorKey, operator)
			return next(c)
		}
	}
}

func operatorOf(c echo.Context) config.Operator {
	operator, _ := c.Get(operatorKey).(config.Operator)
	return operator
}

// operation is something that an operator asks for.
type operation struct {
	server                            *Server
	operator, command, target, reason string
}

func (s *Server) operation(c echo.Context, command, target, reason string) operation {
	return operation{server: s, operator: operatorOf(c).Name, command: command, target: target, reason: s.text(reason)}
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
	return o.refused(c.Request().Context(), err)
}

func (o operation) refused(ctx context.Context, err error) error {
	_, _ = o.commit(o.server.text(err.Error()))(ctx) // the refusal stands either way
	return err
}
