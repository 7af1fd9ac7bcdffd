package httptool

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/wire"
)

const (
	formType = "application/x-www-form-urlencoded"
	// maxFormFields bounds the memory that a body of tiny fields can take.
	maxFormFields = 10_000
)

var utf8BOM = []byte("\xef\xbb\xbf")

// readArgs sets c.Args if the body is JSON or a form. It fails for a body that is
// not what its type declares.
func readArgs(c *call.Call, maxDepth int) (err error) {
	if len(c.Body) == 0 {
		return nil
	}
	mediaType, text := wire.MediaType(c.Header), bytes.TrimPrefix(c.Body, utf8BOM)
	if mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") {
		if err := wire.CheckJSON(text, maxDepth); err != nil {
			return err
		}
		c.Args = text
		return nil
	}
	if mediaType == "multipart/form-data" {
		c.Args, err = multipartArgs(c.Header.Get("Content-Type"), c.Body)
		return err
	}
	// Many upstreams read JSON whatever its type says, and curl -d calls it a form.
	if kind := jsontext.Value(text).Kind(); kind == '{' || kind == '[' {
		document := mediaType != "" && mediaType != formType
		if err := wire.CheckJSON(text, maxDepth); err == nil {
			c.Args, c.Verbatim = text, document
			return nil
		} else if !document && errors.Is(err, wire.ErrTooDeep) {
			return err
		}
	}
	if mediaType == formType {
		c.Args = formArgs(string(c.Body))
	}
	return nil
}

// checkOneReading fails for a body that is JSON and also a form with other fields.
func checkOneReading(c *call.Call) error {
	mediaType, kind := wire.MediaType(c.Header), jsontext.Value(bytes.TrimPrefix(c.Body, utf8BOM)).Kind()
	if (mediaType == formType || mediaType == "") && (kind == '{' || kind == '[') &&
		(bytes.ContainsRune(c.Body, '&') || !bytes.HasSuffix(c.Body, c.Args)) {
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
	Size        int    `json:"size"`
	SHA256      string `json:"sha256"`
}

func (f form) add(name string, value []byte, file attachment) {
	var encoded []byte
	if file.Filename == "" && utf8.Valid(value) {
		encoded, _ = jsontext.AppendQuote(nil, value)
	} else {
		sum := sha256.Sum256(value)
		file.Size, file.SHA256 = len(value), hex.EncodeToString(sum[:])
		encoded, _ = json.Marshal(file, wire.Lenient)
	}
	f[name] = append(f[name], encoded)
}

// args gives a name its value, or a list if it has several. It is nil if a name
// is not text.
func (f form) args() []byte {
	object := make(map[string]jsontext.Value, len(f))
	for name, values := range f {
		if object[name] = values[0]; len(values) > 1 {
			object[name], _ = json.Marshal(values)
		}
	}
	encoded, err := json.Marshal(object, json.Deterministic(true))
	if err != nil {
		return nil
	}
	return encoded
}

// formArgs is nil for a body that is no form: clients give that type to anything.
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
			f.add(name, []byte(value), attachment{})
		}
	}
	return f.args()
}

func multipartArgs(contentType string, body []byte) ([]byte, error) {
	_, parameters, err := mime.ParseMediaType(contentType)
	if err != nil || parameters["boundary"] == "" {
		return nil, errors.New("its multipart Content-Type names no boundary")
	}
	f, parts := form{}, multipart.NewReader(bytes.NewReader(body), parameters["boundary"])
	for range maxFormFields {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut off gives a wrapped EOF
			return f.args(), nil
		}
		var value []byte
		if err == nil {
			value, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, errors.New("its multipart body is malformed or cut off")
		}
		// Part.FileName drops the folder, which may be all that two uploads differ in.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		f.add(disposition["name"], value, attachment{Filename: disposition["filename"], ContentType: part.Header.Get("Content-Type")})
	}
	return nil, fmt.Errorf("its multipart body has more than %d parts", maxFormFields)
}
