package httpio

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
)

// maxResult bounds the decompressed body in a ProblemResult.
const maxResult = 16 << 20

// ProblemResult is the tool's whole answer to the earlier call that a problem is about.
type ProblemResult struct {
	Status      int    `json:"status"`
	ContentType string `json:"content_type,omitempty"`
	Location    string `json:"location,omitempty"`
	// Body holds a JSON body as it is, and any other text as a string. A binary body goes in
	// Base64 instead.
	Body   jsontext.Value `json:"body,omitzero"`
	Base64 string         `json:"base64,omitempty"`
}

func newProblemResult(response *call.Response) *ProblemResult {
	if response == nil {
		return nil
	}
	result := &ProblemResult{Status: response.Status, ContentType: response.Header.Get("Content-Type"), Location: response.Header.Get("Location")}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), maxResult)
	switch {
	case err != nil, response.Partial, len(body) == 0:
	case jsontext.Value(body).IsValid():
		result.Body = body
	case utf8.Valid(body):
		result.Body, _ = jsontext.AppendQuote(nil, body) // it is valid
	default:
		result.Base64 = base64.StdEncoding.EncodeToString(body)
	}
	return result
}
