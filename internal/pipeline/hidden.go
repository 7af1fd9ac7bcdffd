package pipeline

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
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

// result returns the redacted record of a tool's answer. It masks the paths in more besides the config's.
func (r *recorder) result(response *call.Response, more ...[]string) []byte {
	c, redactor := r.call, r.learned
	body, _ := decoded(response, maxDecoded) // its start is enough
	paths := slices.Concat(r.resultPaths(body), more)
	if c.Body.Opaque() && len(r.requestPaths(c.Body.Bytes).Args) > 0 {
		paths = [][]string{{}} // the tool may echo arguments that were to be masked, and could not be read
	}
	if response.Status < http.StatusBadRequest {
		redactor = redactor.ForAnswerTo(c.Path, c.Tool, c.ResultOf).ForAnswerTo(c.Operation.Names...)
	}
	return redactor.Body(response.Header.Get("Content-Type"), body, paths, maxRecorded)
}
