package httptool

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
	// maxFormFields bounds the memory that a body of tiny fields can take.
	maxFormFields = 10_000
)

var utf8BOM = []byte("\xef\xbb\xbf")

// readArgs sets c.Body.Args if the body is JSON or a form. It fails for a body that is
// not what its type declares.
func readArgs(c *call.Call, maxDepth int) (err error) {
	if len(c.Body.Bytes) == 0 {
		return nil
	}
	mediaType, text := httpio.MediaType(c.Header), bytes.TrimPrefix(c.Body.Bytes, utf8BOM)
	if isJSON(mediaType) {
		if err := httpio.CheckJSON(text, maxDepth); err != nil {
			return err
		}
		c.Body.Args = text
		return nil
	}
	if mediaType == multipartType {
		c.Body.Args, err = multipartArgs(c.Header, bytes.NewReader(c.Body.Bytes), formBounds{value: len(c.Body.Bytes), total: math.MaxInt})
		return err
	}
	// Many upstreams read JSON whatever its Content-Type says, and curl -d labels JSON as a form.
	if kind := jsontext.Value(text).Kind(); kind == '{' || kind == '[' {
		// With a type such as text/plain, it is a document that only happens to be JSON.
		document := mediaType != "" && mediaType != formType
		err := httpio.CheckJSON(text, maxDepth)
		if err == nil {
			c.Body.Args, c.Body.Verbatim = text, document
			return nil
		}
		if !document && errors.Is(err, httpio.ErrTooDeep) {
			return err
		}
	}
	if mediaType == formType {
		c.Body.Args = formArgs(string(c.Body.Bytes))
	}
	return nil
}

// checkOneReading fails for a body that is JSON and also a form with other fields.
func checkOneReading(c *call.Call) error {
	mediaType, kind := httpio.MediaType(c.Header), jsontext.Value(bytes.TrimPrefix(c.Body.Bytes, utf8BOM)).Kind()
	if (mediaType == formType || mediaType == "") && (kind == '{' || kind == '[') &&
		(bytes.ContainsRune(c.Body.Bytes, '&') || c.Body.FormArgs()) {
		return errors.New("its body can be read as JSON and as a form; send JSON with Content-Type: application/json")
	}
	return nil
}

// form holds each name's values in order.
type form map[string][]jsontext.Value

// attachment stands for a file, or for a field that is not text.
type attachment struct {
	Filename    string `json:"filename,omitempty"`
	ContentType string `json:"content_type,omitempty"`
	Size        int64  `json:"size"`
	SHA256      string `json:"sha256"`
}

// add adds a value to the form. Text of up to longest bytes is kept as it is. A file, or any other
// value, becomes an attachment. It returns how many bytes the form has grown by.
func (f form) add(name string, value io.Reader, file attachment, longest int) (size int, err error) {
	var start, encoded []byte
	if file.Filename == "" {
		start, err = io.ReadAll(io.LimitReader(value, int64(longest)+1))
		if err != nil {
			return 0, err
		}
	}
	if file.Filename == "" && len(start) <= longest && utf8.Valid(start) {
		encoded, _ = jsontext.AppendQuote(nil, start)
	} else {
		sum := sha256.New()
		file.Size, err = io.Copy(sum, io.MultiReader(bytes.NewReader(start), value))
		if err != nil {
			return 0, err
		}
		file.SHA256 = hex.EncodeToString(sum.Sum(nil))
		encoded, _ = json.Marshal(file, httpio.Lenient)
	}
	f[name] = append(f[name], encoded)
	return len(name) + len(encoded), nil
}

// args returns the form as a JSON object. A name with several values gets a list. It returns nil
// if a name is not valid UTF-8.
func (f form) args() []byte {
	object := make(map[string]jsontext.Value, len(f))
	for name, values := range f {
		object[name] = values[0]
		if len(values) > 1 {
			object[name], _ = json.Marshal(values)
		}
	}
	encoded, err := json.Marshal(object, json.Deterministic(true))
	if err != nil {
		return nil
	}
	return encoded
}

// formArgs returns a URL-encoded form as a JSON object, or nil if the body is not one. That is no
// error, because clients label all kinds of bodies as forms.
func formArgs(body string) []byte {
	if strings.Count(body, "&") >= maxFormFields {
		return nil
	}
	values, err := url.ParseQuery(body)
	if err != nil {
		return nil
	}
	f := form{}
	for name := range values {
		for _, value := range values[name] {
			_, _ = f.add(name, strings.NewReader(value), attachment{}, len(value)) // a string cannot fail
		}
	}
	return f.args()
}

// formBounds limit, in bytes, each text value that a form keeps and all that it keeps.
type formBounds struct{ value, total int }

func multipartArgs(h http.Header, body io.Reader, bounds formBounds) ([]byte, error) {
	boundary := boundaryOf(h)
	if boundary == "" {
		return nil, errors.New("its multipart Content-Type names no boundary")
	}
	f, parts := form{}, multipart.NewReader(body, boundary)
	for range maxFormFields {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut off gives a wrapped EOF
			return f.args(), nil
		}
		var size int
		if err == nil {
			// Part.FileName drops the folder, which may be all that two uploads differ in.
			_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			file := attachment{Filename: disposition["filename"], ContentType: part.Header.Get("Content-Type")}
			size, err = f.add(disposition["name"], part, file, bounds.value)
		}
		if err != nil {
			return nil, errors.New("its multipart body is malformed or cut off")
		}
		bounds.total -= size
		if bounds.total < 0 {
			return nil, errors.New("its multipart body has too much text")
		}
	}
	return nil, fmt.Errorf("its multipart body has more than %d parts", maxFormFields)
}

// fieldNames returns the names in a form's args as a query with no values.
func fieldNames(args []byte) string {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(args, &fields) // form.args wrote it
	names := url.Values{}
	for name := range fields {
		names.Set(name, "")
	}
	return names.Encode()
}
