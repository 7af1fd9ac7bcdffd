package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/httpio"
)

const maxRequest = 1 << 20

// Challenge is the WWW-Authenticate of every 401.
const Challenge = `Bearer realm="toolgw admin"`

// Error is a refusal by the admin API, as application/problem+json.
type Error struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Detail }

func refusef(status int, format string, args ...any) *Error {
	return &Error{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

// Page is part of a list. Next is the cursor of the rest, and is empty at the
// end. A page may be empty although more follow.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// Explain takes any error that is not a refusal for the store's.
func (s *Server) Explain(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		return refusef(routing.Code, "the admin API has no such route")
	}
	return refusef(http.StatusServiceUnavailable, "the store did not answer: %s", s.Redactor.Text(err.Error()))
}

func (s *Server) writeError(err error, c echo.Context) {
	if c.Response().Committed {
		panic(http.ErrAbortHandler) // so that part of an answer is not taken for all
	}
	problem := s.Explain(err)
	if problem.Status == http.StatusUnauthorized {
		c.Response().Header().Set("WWW-Authenticate", Challenge)
	}
	c.Response().Header().Set(echo.HeaderContentType, "application/problem+json")
	_ = reply(c, problem.Status, problem) // the client has left
}

func reply[T any](c echo.Context, status int, body T) error {
	encoded, err := json.Marshal(body, httpio.Lenient)
	if err != nil {
		return err
	}
	c.Response().Header().Set("Cache-Control", "no-store")
	c.Response().Header().Set("X-Content-Type-Options", "nosniff")
	return c.Blob(status, echo.MIMEApplicationJSON, append(encoded, '\n'))
}

func decode[T any](c echo.Context) (T, error) {
	var request T
	body := http.MaxBytesReader(c.Response(), c.Request().Body, maxRequest)
	if err := json.UnmarshalRead(body, &request, json.RejectUnknownMembers(true)); err != nil {
		return request, refusef(http.StatusBadRequest, "the request is not valid: %v", err)
	}
	return request, nil
}
