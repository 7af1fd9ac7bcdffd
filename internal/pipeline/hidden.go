package pipeline

import (
	"errors"
	"net/http"
	"runtime"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/redact"
)

// configured returns the redact paths that are the call's own, and those that it borrows from the
// tools that it may have been meant for.
func (r *recorder) configured() (own, borrowed config.Paths) {
	if r.tool != nil {
		own, borrowed = r.tool.Redact, r.tool.Borrowed
	}
	if r.tool == nil || r.unmatched || r.call.Malformed != nil {
		borrowed = r.config.AllRedact(r.call.Upstream)
	}
	return own, borrowed
}

// requestPaths returns what the config says to mask in a request with this body.
//
// A path withholds all of a text that cannot be parsed. So a borrowed one counts only if the body
// mentions it, or one tool's path would empty the records of all unlisted calls that are not JSON.
func (r *recorder) requestPaths(body []byte) redact.Paths {
	own, borrowed := r.configured()
	if r.call.Body.Upload == nil { // else body may be only the start
		borrowed.Args = redact.Mentioned(borrowed.Args, body)
	}
	borrowed.Result = nil
	all := own.With(borrowed)
	return redact.Paths{Args: all.Args, Query: all.Query, Headers: all.Headers}
}

// resultPaths returns what the config says to mask in an answer with this body.
func (r *recorder) resultPaths(body []byte) [][]string {
	own, borrowed := r.configured()
	return own.With(config.Paths{Result: redact.Mentioned(borrowed.Result, body)}).Result
}

// decodingLarge has a place for each core. A small compressed answer may be large once it is decoded.
var decodingLarge = make(chan struct{}, runtime.GOMAXPROCS(0))

// result returns a tool's answer as redact.Payload does. Besides the config's paths, it masks those in more
// that the answer mentions.
func (r *recorder) result(response *call.Response, more ...[]string) (kept, uncut jsontext.Value) {
	c, redactor := r.call, r.learned
	body, err := decoded(response, maxDecoded)
	if most := max(r.config.Requests.MaxBody, r.config.Requests.MaxStored); errors.Is(err, coding.ErrTooLarge) && most > maxDecoded {
		decodingLarge <- struct{}{}
		defer func() { <-decodingLarge }()
		body, _ = decoded(response, most) // what could be read is enough
	}
	paths := slices.Concat(r.resultPaths(body), redact.Mentioned(more, body))
	if c.Body.Opaque() && len(r.requestPaths(c.Body.Bytes).Args) > 0 {
		paths = [][]string{{}} // the tool may echo arguments that were to be masked, and could not be read
	}
	if response.Status < http.StatusBadRequest {
		redactor = redactor.ForAnswerTo(c.Path, c.Tool, c.ResultOf).ForAnswerTo(c.Operation.Names...)
	}
	return redactor.Payload(response.Header.Get("Content-Type"), body, paths, r.config.Audit.MaxPayload)
}
