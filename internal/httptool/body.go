package httptool

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
)

// receive reads the request's body into x.body, and gives the call what can be made of
// it. A body that is too large to hold, or is not what its headers claim, sets c.Body.ParseErr.
func (x *exchange) receive(c *call.Call) (problem *call.Problem) {
	limits := x.config.Requests
	most := limits.MaxUpload
	if size := x.r.ContentLength; (size < 0 || size > min(limits.MaxBody, most)) && !x.observed && x.policyReads(c) {
		most = limits.MaxBody
	}
	if x.body, problem = httpio.Receive(x.w, x.r, limits, most); problem != nil {
		return problem
	}
	raw, inMemory := x.body.Bytes()
	if !inMemory {
		c.Body.ParseErr = httpio.TooLarge{Limit: limits.MaxBody}
		return x.summarize(c)
	}
	if c.Body.Bytes, problem, c.Body.ParseErr = httpio.Decode(x.w, raw, c.Header, limits); problem != nil {
		return problem
	}
	if _, ok := errors.AsType[httpio.TooLarge](c.Body.ParseErr); ok {
		if !x.observed && x.policyReads(c) {
			return httpio.Unreadable(c.Body.ParseErr)
		}
		return x.summarize(c)
	}
	if x.undecoded = c.Body.ParseErr != nil; x.undecoded {
		c.Body.Bytes = raw
	}
	c.Body.ParseErr = cmp.Or(c.Body.ParseErr, readArgs(c, limits.MaxDepth))
	if c.Body.Args != nil {
		return nil
	}
	if boundary := boundaryOf(c.Header); boundary != "" { // a new boundary must make no new action
		if c.Body.ParseErr != nil {
			return x.summarize(c)
		}
		c.Body.Digest, _ = digestOf(bytes.NewReader(c.Body.Bytes), boundary) // memory cannot fail
	}
	return nil
}

// checkBody fails for a body that the policy reads, if the gateway cannot be sure to read
// it as the upstream will.
func (x *exchange) checkBody(c *call.Call) error {
	err := c.Body.ParseErr
	if err == nil && x.tool.ReadsArgs {
		err = checkOneReading(c)
	}
	if err != nil && x.policyReads(c) {
		return err
	}
	return checkFixedFields(c, x.upstream.URL.RawQuery)
}

// policyReads reports whether what becomes of a call may depend on what its body says.
func (x *exchange) policyReads(c *call.Call) bool {
	// An ignored argument has to be found, or a retry that differs in it would be sent.
	ignoresSome := slices.ContainsFunc(x.tool.Dedupe.Ignore.Args, func(path []string) bool { return len(path) > 0 })
	return ignoresSome && holdsFields(c) || authz.ReadsBody(x.config, c, x.tool)
}

// holdsFields reports whether a server may take arguments from a body of the call's type.
func holdsFields(c *call.Call) bool {
	mediaType := httpio.MediaType(c.Header)
	return mediaType == "" || isForm(mediaType) || isJSON(mediaType)
}

// checkFixedFields fails for a form that has a field of the upstream's own query, since
// many servers let the form win. Some take a POST that has no type for a form.
func checkFixedFields(c *call.Call, fixed string) error {
	mediaType := httpio.MediaType(c.Header)
	untyped := mediaType == "" && c.Method == http.MethodPost && c.Body.ParseErr == nil && c.Body.Args == nil
	if fixed == "" || !isForm(mediaType) && !untyped {
		return nil
	}
	fields := string(c.Body.Bytes)
	switch {
	case c.Body.Opaque():
		return c.Body.ParseErr
	case mediaType == multipartType:
		fields = fieldNames(c.Body.Args)
	}
	if route.WithoutFields(fields, fixed) != fields {
		return errors.New("its form has a field that the gateway sets in the query; leave that field out")
	}
	return nil
}

func isForm(mediaType string) bool { return mediaType == formType || mediaType == multipartType }

func isJSON(mediaType string) bool {
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

// content reads the body as the upstream will: decompressed, unless that cannot be done.
func (x *exchange) content(c *call.Call) io.Reader {
	if x.undecoded {
		return x.body.Reader()
	}
	return decompress(x.body, c.Header, x.config.Requests)
}
