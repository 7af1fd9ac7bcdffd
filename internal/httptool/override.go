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

// checkMethod fails if the call asks, in one of the ways that web frameworks obey, to be
// taken for another method, or if its body could hide that.
func (x *exchange) checkMethod(c *call.Call) error {
	switch {
	case headerOverrides(c) || formOverrides(c.Query, c.Method) || bodyOverrides(c):
		return errOverrides
	case c.Body.ParseErr == nil || !holdsFields(c) || !strings.EqualFold(c.Method, http.MethodPost): // frameworks look only into a POST
		return nil
	case x.undecoded && (c.Body.Args == nil || c.Body.FormArgs()): // JSON as it stands was never encoded
		return c.Body.ParseErr
	case c.Body.Args == nil && mentionsMethod(x.content(c)):
		return errOverrides
	default:
		return nil
	}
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

// longestSpelling covers methodField with each letter escaped, in UTF-32.
const longestSpelling = 256

// mentionsMethod reports whether a body that was not parsed has what a forgiving parser of
// forms or JSON could take for the field _method. So has one that cannot be read.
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

// namesMethod reports whether text begins with _method and then with what ends a name. A letter
// may be escaped as in a URL or in JSON, and NULs are passed over, as UTF-16 has them.
func namesMethod(text []byte) bool {
	for _, letter := range []byte(methodField) {
		var ok bool
		if text, ok = cutLetter(bytes.TrimLeft(text, "\x00"), letter); !ok {
			return false
		}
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
