package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

const maxRequest = 1 << 20

// Challenge is the WWW-Authenticate header of every 401.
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

// Explain turns an error into what the operator is told. An error that is neither a refusal
// nor a missing route is taken to come from the store, and is shown with its secrets masked.
func Explain(err error, redactor *redact.Redactor) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		return refusef(routing.Code, "the admin API has no such route")
	}
	if errors.Is(err, audit.ErrNotIndexed) {
		return refusef(http.StatusServiceUnavailable, "%v", audit.ErrNotIndexed)
	}
	if errors.Is(err, store.ErrHistoryAway) {
		return refusef(http.StatusServiceUnavailable, "%s", redactor.Text(err.Error()))
	}
	return refusef(http.StatusServiceUnavailable, "the store did not answer: %s", redactor.Text(err.Error()))
}

// errorHandler answers a request whose handler returned an error.
func errorHandler(redactor *redact.Redactor) echo.HTTPErrorHandler {
	return func(err error, c echo.Context) {
		if c.Response().Committed {
			panic(http.ErrAbortHandler) // break the connection, or the client would think it had the whole answer
		}
		problem := Explain(err, redactor)
		if problem.Status == http.StatusUnauthorized {
			c.Response().Header().Set("WWW-Authenticate", Challenge)
		}
		c.Response().Header().Set(echo.HeaderContentType, "application/problem+json")
		_ = reply(c, problem.Status, problem) // it fails only if the client has left
	}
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

// decode reads a request's body.
func decode[T any](c echo.Context) (T, error) {
	var request T
	body := http.MaxBytesReader(c.Response(), c.Request().Body, maxRequest)
	if err := json.UnmarshalRead(body, &request, json.RejectUnknownMembers(true)); err != nil {
		return request, refusef(http.StatusBadRequest, "the request is not valid: %v", err)
	}
	return request, nil
}
