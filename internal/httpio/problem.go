package httpio

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
)

const (
	// maxExcerpt bounds how much of an earlier result is quoted in a problem's detail.
	maxExcerpt = 4 << 10
	// lingerTime is how long the body of a request that was refused is still read.
	lingerTime = time.Second
)

// BearerChallenge is the WWW-Authenticate header of a 401, unless the adapter sets another.
const BearerChallenge = `Bearer realm="toolgw"`

// BasicChallenge is offered beside it where a token may come as a password.
const BasicChallenge = `Basic realm="toolgw"`

// ProblemBody is a problem on the wire (RFC 9457).
type ProblemBody struct {
	Status      int            `json:"status"`
	Title       string         `json:"title"`
	Code        call.Code      `json:"code"`
	Detail      string         `json:"detail"`
	CallID      string         `json:"call_id"`
	Outcome     call.Outcome   `json:"outcome"`
	Next        call.Next      `json:"next"`
	DuplicateOf string         `json:"duplicate_of,omitempty"`
	ApprovalID  string         `json:"approval_id,omitempty"`
	DeliveryID  string         `json:"delivery_id,omitempty"`
	Result      *ProblemResult `json:"result,omitempty"`
	// Message repeats the detail where most SDKs look for an error's text.
	Message string `json:"message"`
	// Error repeats the code and the detail, because some SDKs take JSON without
	// it for a success.
	Error struct {
		Code    call.Code `json:"code"`
		Message string    `json:"message"`
	} `json:"error"`
}

// NewProblemBody returns a call's problem as it is sent.
func NewProblemBody(callID string, p *call.Problem) ProblemBody {
	body := ProblemBody{
		Status: p.Status, Title: p.Title(), Code: p.Code, Detail: p.Detail, CallID: callID,
		Outcome: p.Outcome, Next: p.Next, DuplicateOf: p.DuplicateOf, ApprovalID: p.ApprovalID, Message: p.Detail,
		DeliveryID: p.DeliveryID, Result: newProblemResult(p.Result),
	}
	body.Error.Code, body.Error.Message = p.Code, p.Detail
	return body
}

// Refuse answers a call with a problem.
func Refuse(w http.ResponseWriter, r *http.Request, c *call.Call, p *call.Problem) {
	h := w.Header()
	if c.Body.Bytes == nil {
		defer SkipBody(w, r)()
	}
	body := encodeProblem(h, c.ID, p)
	w.WriteHeader(p.Status)
	_, _ = w.Write(body)
}

// encodeProblem sets a problem's headers and returns its body.
func encodeProblem(h http.Header, callID string, p *call.Problem) []byte {
	h.Set(CallIDHeader, callID)
	h.Set("Content-Type", "application/problem+json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	h.Set(OutcomeHeader, string(p.Outcome))
	h.Set("X-Should-Retry", strconv.FormatBool(p.Next == call.Retry || p.Next == call.Wait))
	if p.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int(math.Ceil(p.RetryAfter.Seconds()))))
	}
	if p.Status == http.StatusUnauthorized && h.Get("WWW-Authenticate") == "" {
		h.Set("WWW-Authenticate", BearerChallenge)
	}
	if p.Status == http.StatusProxyAuthRequired { // many clients send the password in a proxy's URL only when Basic is offered
		h["Proxy-Authenticate"] = []string{BasicChallenge, BearerChallenge}
	}
	body, _ := json.Marshal(NewProblemBody(callID, p), Lenient) // strings and numbers only
	h.Set("Content-Length", strconv.Itoa(len(body)+1))
	return append(body, '\n')
}

// SkipBody prepares to answer a request without waiting for the rest of its body. Call done once
// the answer is written.
func SkipBody(w http.ResponseWriter, r *http.Request) (done func()) {
	if r.ContentLength == 0 || r.ProtoMajor != 1 {
		return func() {}
	}
	w.Header().Set("Connection", "close")
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // without this, the server reads the body before it answers
	return func() { linger(control, r.Body) }
}

// linger discards, for a moment, the body of a request that is already answered.
// Many clients send it all before they read, and would get a reset in place of
// the answer.
func linger(control *http.ResponseController, body io.Reader) {
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, body)
	}
}

// BadRequest returns the problem of a request that is at fault. The error is shown
// to the agent, and completes "This call was not sent, because".
func BadRequest(err error) *call.Problem {
	return call.Refusef(call.BadRequest, "This call was not sent, because %v.", err)
}

// Excerpt returns the start of a response's body as text.
func Excerpt(response *call.Response) string {
	body, _ := coding.Decode(response.Body, coding.Of(response.Header), maxExcerpt+1) // its start is enough
	if len(body) > maxExcerpt {
		return strings.ToValidUTF8(string(body[:maxExcerpt]), "") + "… (shortened)"
	}
	return strings.ToValidUTF8(string(body), "")
}
