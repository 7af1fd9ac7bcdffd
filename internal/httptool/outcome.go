package httptool

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// passing lists the refusals that say nothing about the request itself, so the
// same request may succeed later.
var passing = []int{
	http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusRequestTimeout,
	http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests,
}

// classify says what an answer's status proves.
func (x *exchange) classify(response *http.Response) call.Result {
	switch status := response.StatusCode; {
	case status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect, status == http.StatusPermanentRedirect:
		return call.Result{Outcome: call.NotRun}
	case status < http.StatusBadRequest:
		return call.Result{Outcome: call.Done}
	case status < http.StatusInternalServerError:
		return call.Result{Outcome: call.Failed, Final: !slices.Contains(passing, status)}
	case slices.Contains(x.tool.NotRunOn, status):
		return call.Result{Outcome: call.NotRun, Faulty: true, RetryAfter: httpio.RetryAfter(response.Header)}
	default:
		return call.Result{Outcome: call.Unknown, Faulty: true, RetryAfter: httpio.RetryAfter(response.Header)}
	}
}

// envelope is the top of an answer, in the protocols that report errors with status 200.
type envelope struct {
	OK      *bool          `json:"ok"`
	JSONRPC string         `json:"jsonrpc"`
	Error   jsontext.Value `json:"error"`
	Data    jsontext.Value `json:"data"`
	Errors  jsontext.Value `json:"errors"`
}

// outcomeInBody says what a 2xx answer to a write proves. A batch has failed only if all of it has.
func outcomeInBody(c *call.Call, response *call.Response, maxBody int64) call.Outcome {
	if response.Partial || response.Status/100 != 2 {
		return call.Done
	}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), maxBody)
	if err != nil || !bytes.Contains(body, []byte(`"error`)) && !bytes.Contains(body, []byte(`"ok"`)) {
		return call.Done
	}
	var answers []envelope
	body = bytes.TrimPrefix(body, utf8BOM)
	protocol, listed := c.Operation.Protocol, jsontext.Value(body).Kind() == '['
	batches := protocol == call.JSONRPC || protocol == call.GraphQL
	if listed && !batches || json.Unmarshal(asList(body), &answers) != nil {
		return call.Done
	}
	worst := call.Failed
	if c.Body.Opaque() && !listed && isGraphQLAnswer(body) { // what the request held is not known
		protocol, worst = call.GraphQL, call.Unknown
	}
	if protocol == call.JSONRPC && listed && len(answers) < len(c.Operation.Names) {
		worst = call.Unknown // a notification gets no answer, and may have run
	}
	for _, answer := range answers {
		switch answer.outcome(protocol) {
		case call.Done:
			return call.Done
		case call.Unknown:
			worst = call.Unknown
		}
	}
	if !guess.Kind(c.Guess).Changes() { // such an error is an everyday answer, which nobody should have to resolve
		return call.Failed
	}
	return worst
}

// isGraphQLAnswer reports whether an object has no members but those that GraphQL allows.
func isGraphQLAnswer(body []byte) bool {
	var answer struct {
		Data       jsontext.Value `json:"data"`
		Errors     jsontext.Value `json:"errors"`
		Extensions jsontext.Value `json:"extensions"`
	}
	return json.Unmarshal(body, &answer, json.RejectUnknownMembers(true)) == nil
}

func (e envelope) outcome(spoken call.Protocol) call.Outcome {
	switch {
	case e.OK != nil && !*e.OK:
		// Slack's documentation says that part of the operation may have succeeded before these.
		if text := string(e.Error); text == `"internal_error"` || text == `"fatal_error"` {
			return call.Unknown
		}
		return call.Failed
	case e.Error.Kind() == '{' && (spoken == call.JSONRPC || e.JSONRPC != ""):
		var failure struct {
			Code int `json:"code"`
		}
		if json.Unmarshal(e.Error, &failure) == nil && protocol.TurnsDown(failure.Code) {
			return call.Failed
		}
		return call.Unknown // the method may have got half way
	case spoken == call.GraphQL && (e.Data == nil || e.Data.Kind() == 'n'):
		return graphQLOutcome(e.Errors, e.Data != nil)
	default:
		return call.Done
	}
}

// brokeOff matches a GraphQL error that may have come after the mutation took effect.
var brokeOff = regexp.MustCompile(`(?i)time[d ]*out|INTERNAL_SERVER_ERROR`)

// graphQLOutcome judges the errors of an answer whose data is absent, or else null. With a null,
// an error that has a path was raised by a field while it ran.
func graphQLOutcome(list jsontext.Value, null bool) call.Outcome {
	type failure struct {
		Path jsontext.Value `json:"path"`
	}
	var failures []failure
	switch {
	case json.Unmarshal(list, &failures) != nil || len(failures) == 0:
		return call.Done
	case brokeOff.Match(list), null && slices.ContainsFunc(failures, func(f failure) bool { return f.Path.Kind() == '[' }):
		return call.Unknown
	default:
		return call.Failed
	}
}
