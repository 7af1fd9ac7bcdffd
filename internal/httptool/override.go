package httptool

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/wire"
)

const methodField = "_method"

var methodHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// overridesMethod reports whether the call asks, in one of the ways that web
// frameworks obey, to be taken for another method.
func overridesMethod(c *call.Call) bool {
	return headerOverrides(c) || formOverrides(c.Query, c.Method) || bodyOverrides(c)
}

func headerOverrides(c *call.Call) bool {
	for name, values := range c.Header {
		name = strings.ReplaceAll(name, "_", "-") // CGI and its heirs cannot tell them apart
		if slices.ContainsFunc(methodHeaders, func(h string) bool { return strings.EqualFold(h, name) }) &&
			slices.ContainsFunc(values, func(v string) bool { return !strings.EqualFold(v, c.Method) }) {
			return true
		}
	}
	return false
}

// formOverrides reads a form as forgivingly as any upstream: past fields that do
// not parse, and with semicolons between fields.
func formOverrides(form, method string) bool {
	for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(field, "=")
		if len(name) > 3*len(methodField) {
			continue
		}
		if name, _ = url.QueryUnescape(name); name == methodField && !strings.EqualFold(value, method) {
			return true
		}
	}
	return false
}

func bodyOverrides(c *call.Call) bool {
	switch wire.MediaType(c.Header) {
	case "", formType:
		if formOverrides(string(c.Body), c.Method) {
			return true
		}
	case "multipart/form-data":
		if c.Args == nil {
			return bytes.Contains(c.Body, []byte(methodField))
		}
	}
	if !bytes.Contains(c.Args, []byte(methodField)) && !bytes.Contains(c.Args, []byte(`\u00`)) {
		return false
	}
	var args struct {
		Method jsontext.Value `json:"_method"`
	}
	return json.Unmarshal(c.Args, &args, wire.Lenient) == nil && args.Method != nil &&
		!strings.EqualFold(strings.Trim(string(args.Method), `"`), c.Method)
}
