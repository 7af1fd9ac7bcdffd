package pipeline

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// ErrBadResult is wrapped by the error for a result that cannot stand for a tool's answer.
var ErrBadResult = errors.New("the result cannot be used")

// recovered is a result that verify or an operator gives in place of a tool's lost answer.
type recovered struct {
	// response has the form of the tool's own answer, so replays, rules and undo treat it as one.
	response *call.Response
	redacted jsontext.Value
}

// recoverResult turns a JSON value into the answer to a call. It refuses a value that no agent could
// be given, because an action's result cannot be replaced later.
func (s *settler) recoverResult(c *call.Call, value jsontext.Value) (recovered, error) {
	tool := toolNamed(s.config, c.Upstream, c.Tool)
	if tool == nil {
		return recovered{}, fmt.Errorf("%w, because the config no longer has the upstream %s", ErrBadResult, c.Upstream)
	}
	// An operator may have copied it from the tool, with a credential that the gateway holds.
	body, err := answerBody(tool, jsontext.Value(s.endpoints.For(tool.Upstream.URL).Masked(string(value))))
	if most := s.config.Requests.MaxStored; err == nil && int64(len(body)) > most {
		err = fmt.Errorf("it has over %d bytes, which is requests.max_stored", most)
	}
	if err != nil {
		return recovered{}, fmt.Errorf("%w, because %w", ErrBadResult, err)
	}
	response := &call.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, Recovered: true}
	rec := &recorder{call: c, tool: tool, config: s.config, base: s.redactor}
	rec.request() // it learns the call's secrets, which the result may echo
	redacted, _ := rec.result(response)
	return recovered{response, redacted}, nil
}

// answerBody returns the body with which a tool would have answered with a value.
func answerBody(tool *config.Tool, value jsontext.Value) ([]byte, error) {
	if value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)) != nil {
		return nil, errors.New("it is not valid JSON")
	}
	if value.Kind() == 'n' {
		return nil, errors.New("it is null")
	}
	body, structured := value, value
	if tool.Upstream.MCP != nil {
		result := toolResult(value)
		if result.Bool("isError") {
			return nil, errors.New("it has isError, although the action is done")
		}
		// Other members, such as a task or a _meta, would be about the call that found the result.
		plain := protocol.Object{{Name: "content", Value: result.Get("content")}}
		if structured = result.Get("structuredContent"); structured != nil {
			plain = plain.With("structuredContent", structured)
		}
		body = plain.JSON()
	}
	if tool.ResultSchema != nil {
		if err := tool.ResultSchema.CheckResult(structured); err != nil {
			return nil, fmt.Errorf("it does not fit the tool's schema at %w", err)
		}
	}
	return body, nil
}

// toolResult returns a value as the result of a tools/call. A value that is no object is also given as the
// structuredContent {"result": value}. The Python SDK declares that outputSchema for every tool that
// returns a text, a number or a list, and clients reject a result which does not fit it.
func toolResult(value jsontext.Value) protocol.Object {
	text := value
	if value.Kind() == '"' {
		text = jsontext.Value(protocol.Unquote(value))
	}
	result, _ := protocol.ParseObject(protocol.AsResult(text, false))
	if value.Kind() != '{' && result.Get("structuredContent") == nil {
		return result.With("structuredContent", protocol.Object{{Name: "result", Value: value}}.JSON())
	}
	return result
}
