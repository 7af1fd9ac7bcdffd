package httptool

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// temporaryRefusals are the 4xx statuses after which the same request may succeed later.
var temporaryRefusals = []int{
	http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusRequestTimeout,
	http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests,
}

// outcomeOfStatus says what an answer's status proves.
func outcomeOfStatus(response *http.Response, tool *config.Tool) call.Result {
	switch status := response.StatusCode; {
	case status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect, status == http.StatusPermanentRedirect:
		return call.Result{Outcome: call.NotRun}
	case status < http.StatusBadRequest:
		return call.Result{Outcome: call.Done}
	case status < http.StatusInternalServerError:
		return call.Result{Outcome: call.Failed, Final: !slices.Contains(temporaryRefusals, status), RetryAfter: httpio.RetryAfter(response.Header)}
	case slices.Contains(tool.NotRunOn, status):
		return call.Result{Outcome: call.NotRun, Faulty: true, RetryAfter: httpio.RetryAfter(response.Header)}
	default:
		return call.Result{Outcome: call.Unknown, Faulty: true, RetryAfter: httpio.RetryAfter(response.Header)}
	}
}

// envelope holds the top-level fields with which JSON-RPC, GraphQL and APIs like Slack's report
// an error under status 200.
type envelope struct {
	OK      *bool          `json:"ok"`
	JSONRPC string         `json:"jsonrpc"`
	Error   jsontext.Value `json:"error"`
	Data    jsontext.Value `json:"data"`
	Errors  jsontext.Value `json:"errors"`
}

// withOutcomeInBody corrects what a write's status proves by what its answer's body says.
func withOutcomeInBody(c *call.Call, result call.Result, maxBody int64) call.Result {
	response := result.Response
	if result.Outcome == call.Done {
		result.Outcome = outcomeInBody(c, response, maxBody)
	}
	// A web page is not read, because its scripts are full of time-outs.
	mayHaveActed := response.Status/100 == 2 || httpio.MayReportFailure(response.Status) && httpio.MediaType(response.Header) != "text/html"
	if result.Outcome != call.Failed || !mayHaveActed {
		return result
	}
	body, _ := coding.Decode(response.Body, coding.Of(response.Header), maxBody) // its start is enough
	if guess.Inconclusive(string(body)) {
		result.Outcome, result.Inconclusive = call.Unknown, true
	}
	return result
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
	body = bytes.TrimPrefix(body, utf8BOM)
	protocol, listed := c.Operation.Protocol, jsontext.Value(body).Kind() == '['
	batches := protocol == call.JSONRPC || protocol == call.GraphQL
	if listed && !batches || !jsontext.Value(body).IsValid(httpio.Lenient) {
		return call.Done
	}
	worst := call.Failed
	if c.Body.Opaque() && !listed && isGraphQLAnswer(body) { // the request was not parsed, so it may have run in part
		protocol, worst = call.GraphQL, call.Unknown
	}
	answers := 0
	for item := range itemsOf(body) {
		answers++
		var answer envelope
		if unmarshal(item, &answer) != nil {
			return call.Done
		}
		switch answer.outcome(protocol) {
		case call.Done:
			return call.Done
		case call.Unknown:
			worst = call.Unknown
		}
	}
	if protocol == call.JSONRPC && listed && answers < len(c.Operation.Names) {
		worst = call.Unknown // a notification gets no answer, and may have run
	}
	// If the call probably changes nothing, an error is an everyday answer. No operator should
	// have to resolve it as unknown.
	if !guess.Kind(c.Guess).Changes() {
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
	return unmarshal(body, &answer, json.RejectUnknownMembers(true)) == nil
}

func (e envelope) outcome(requested call.Protocol) call.Outcome {
	switch {
	case e.OK != nil && !*e.OK:
		// Slack's documentation says that part of the operation may have succeeded before these.
		if text := string(e.Error); text == `"internal_error"` || text == `"fatal_error"` {
			return call.Unknown
		}
		return call.Failed
	case e.Error.Kind() == '{' && (requested == call.JSONRPC || e.JSONRPC != ""):
		var failure struct {
			Code int `json:"code"`
		}
		if json.Unmarshal(e.Error, &failure) == nil && protocol.TurnsDown(failure.Code) {
			return call.Failed
		}
		return call.Unknown // the method may have got half way
	case requested == call.GraphQL && (e.Data == nil || e.Data.Kind() == 'n'):
		return graphQLOutcome(e.Errors, e.Data != nil)
	default:
		return call.Done
	}
}

// graphQLOutcome judges the errors of an answer that has no data. null is set if data is null and
// not just absent. Execution has begun then, and an error that has a path was raised by a field
// while it ran.
func graphQLOutcome(list jsontext.Value, null bool) call.Outcome {
	if list.Kind() != '[' {
		return call.Done
	}
	failed, inField := false, false
	for item := range itemsOf(list) {
		var failure struct {
			Path jsontext.Value `json:"path"`
		}
		if json.Unmarshal(item, &failure) != nil {
			return call.Done
		}
		failed, inField = true, inField || failure.Path.Kind() == '['
	}
	switch {
	case !failed:
		return call.Done
	case bytes.Contains(bytes.ToUpper(list), []byte("INTERNAL_SERVER_ERROR")), null && inField:
		return call.Unknown
	default:
		return call.Failed
	}
}
