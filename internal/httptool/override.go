package httptool

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

const methodField = "_method"

var methodHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

var errOverrides = errors.New("it overrides its method with a header or _method; use the method itself")

// checkMethodOverride fails if the call asks to be treated as another method, in one of the ways
// that web frameworks obey. It also fails if the body cannot be read, and so could hide that.
func checkMethodOverride(c *call.Call, body *requestBody) error {
	switch {
	case headerOverrides(c) || formOverrides(c.Query, c.Method) || bodyOverrides(c):
		return errOverrides
	case c.Body.ParseErr == nil || !holdsFields(c) || !strings.EqualFold(c.Method, http.MethodPost): // frameworks look only into a POST
		return nil
	case body.undecoded && (c.Body.Args == nil || c.Body.FormArgs()): // if it parses as JSON, it was never compressed
		return c.Body.ParseErr
	case c.Body.Args == nil && mentionsMethod(body.content()):
		return errOverrides
	default:
		return nil
	}
}

func headerOverrides(c *call.Call) bool {
	for name, values := range c.Header {
		name = strings.ReplaceAll(name, "_", "-") // CGI, WSGI and Rack treat the two alike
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
		if len(name) > 3*len(methodField) { // longer than with every letter escaped
			continue
		}
		name, _ = url.QueryUnescape(name)
		if name == methodField && !strings.EqualFold(value, method) {
			return true
		}
	}
	return false
}

func bodyOverrides(c *call.Call) bool {
	switch httpio.MediaType(c.Header) {
	case "", formType:
		if formOverrides(string(c.Body.Bytes), c.Method) {
			return true
		}
	case multipartType:
		if c.Body.Args == nil {
			return bytes.Contains(c.Body.Bytes, []byte(methodField))
		}
	}
	if !bytes.Contains(c.Body.Args, []byte(methodField)) && !bytes.Contains(c.Body.Args, []byte(`\u00`)) {
		return false
	}
	var args struct {
		Method jsontext.Value `json:"_method"`
	}
	return json.Unmarshal(c.Body.Args, &args, httpio.Lenient) == nil && args.Method != nil &&
		!strings.EqualFold(strings.Trim(string(args.Method), `"`), c.Method)
}

// longestSpelling is enough bytes for methodField with each letter escaped, in UTF-32.
const longestSpelling = 256

// mentionsMethod reports whether a body that was not parsed holds anything that a forgiving parser
// of forms or JSON could take for the field _method. It also reports true if reading fails.
func mentionsMethod(body io.Reader) (found bool) {
	previous := byte('&')
	err := eachWindow(body, longestSpelling, func(window []byte, end int) int {
		for i, b := range window[:end] {
			if (b == '_' || b == '%' || b == '\\') && !isWordByte(previous) {
				found = found || namesMethod(window[i:min(i+longestSpelling, len(window))])
			}
			previous = b
		}
		return end
	})
	return found || err != nil
}

func isWordByte(b byte) bool {
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

// namesMethod reports whether text begins with _method, followed by a character that can end a
// field's name. A letter may be escaped as in a URL or in JSON. NULs are skipped, so that UTF-16
// and UTF-32 match too.
func namesMethod(text []byte) bool {
	for _, letter := range []byte(methodField) {
		rest, ok := cutLetter(bytes.TrimLeft(text, "\x00"), letter)
		if !ok {
			return false
		}
		text = rest
	}
	text = bytes.TrimLeft(text, "\x00 \t")
	return len(text) > 0 && strings.IndexByte("=\"':;\r\n", text[0]) >= 0
}

func cutLetter(text []byte, letter byte) (rest []byte, ok bool) {
	for _, escape := range [...]string{"%", `\u00`} {
		if digits, escaped := bytes.CutPrefix(text, []byte(escape)); escaped && len(digits) >= 2 {
			var decoded [1]byte
			_, err := hex.Decode(decoded[:], digits[:2])
			return digits[2:], err == nil && decoded[0] == letter
		}
	}
	return bytes.CutPrefix(text, []byte{letter})
}
