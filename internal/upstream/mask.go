package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/redact"
)

// A compressed answer up to these sizes is searched whole, so that a clean one
// can pass as it came.
const (
	maxSearched        = 256 << 10
	maxSearchedDecoded = 4 << 20
)

// maskerFor returns nil if the endpoint has no credentials.
func (e *Endpoint) maskerFor(g Grant) *redact.Masker {
	if e.tokens == nil {
		return e.masker
	}
	values := slices.Concat(e.tokens.masked(), g.Tokens(), reveal(e.credentials))
	slices.Sort(values)
	return redact.NewMasker(slices.Compact(values))
}

func reveal(secrets []secret.Text) []string {
	values := make([]string, len(secrets))
	for i, s := range secrets {
		values[i] = s.Reveal()
	}
	return values
}

// offerKnownCodings keeps a request from asking for an answer that cannot be searched.
func offerKnownCodings(h http.Header) {
	if h["Accept-Encoding"] == nil {
		return
	}
	offered := strings.Split(strings.Join(h["Accept-Encoding"], ","), ",")
	known := slices.DeleteFunc(slices.Clone(offered), func(item string) bool {
		name, _, _ := strings.Cut(strings.ToLower(item), ";")
		name = strings.TrimSpace(name)
		return name != "" && name != "identity" && !coding.Known([]string{name})
	})
	if len(known) == 0 {
		h.Set("Accept-Encoding", "identity")
	} else if len(known) < len(offered) {
		h.Set("Accept-Encoding", strings.Join(known, ","))
	}
}

// mask hides credentials in an answer's headers at once, and in its body and
// trailers as they are read.
func mask(m *redact.Masker, response *http.Response) {
	codings := coding.Of(response.Header)
	maskHeader(m, response.Header)
	if response.Body == http.NoBody || response.StatusCode < http.StatusOK {
		return
	}
	// These cannot be decoded, so their bytes are masked as they are.
	if !coding.Known(codings) || response.StatusCode == http.StatusPartialContent {
		codings = nil
	}
	if len(codings) > 0 && clean(m, response, codings) {
		return
	}
	body := &maskedBody{Closer: response.Body, from: response.Body, masker: m, response: response}
	body.writer = m.Writer(&body.masked)
	if len(codings) > 0 {
		body.from = &decodedBody{raw: bufio.NewReader(response.Body), codings: codings}
		response.ContentLength = -1
		for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5"} {
			delete(response.Header, name)
		}
	}
	response.Body = body
}

// maskHeader drops a cookie that holds a credential. Masked, it would come back with each later
// request, and the gateway would refuse every write for it.
func maskHeader(m *redact.Masker, h http.Header) {
	if cookies := h["Set-Cookie"]; cookies != nil {
		h["Set-Cookie"] = slices.DeleteFunc(cookies, func(cookie string) bool { return m.Mask([]byte(cookie)) })
	}
	var b []byte
	for _, values := range h {
		for i, value := range values {
			if b = append(b[:0], value...); m.Mask(b) {
				values[i] = string(b)
			}
		}
	}
}

// clean reports whether a compressed body is modest, whole and free of credentials.
func clean(m *redact.Masker, response *http.Response, codings []string) bool {
	if response.ContentLength < 0 || response.ContentLength > maxSearched {
		return false
	}
	raw, err := readAhead(response, maxSearched)
	if err != nil {
		return false
	}
	decoded, err := coding.Decode(raw, codings, maxSearchedDecoded)
	// A format's own fields, such as gzip's comment, are not in what it decodes to.
	return err == nil && !m.Mask(decoded) && !m.Mask(bytes.Clone(raw))
}

// readAhead returns the start of a body, and leaves all of it to be read. A
// transport's body repeats its error, so that is not lost either.
func readAhead(response *http.Response, limit int64) ([]byte, error) {
	body := response.Body
	if body == http.NoBody {
		return nil, nil
	}
	start, err := io.ReadAll(io.LimitReader(body, limit))
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), body), body}
	return start, err
}

// maskedBody gives each byte as soon as it cannot be part of a credential.
type maskedBody struct {
	io.Closer
	from     io.Reader
	masker   *redact.Masker
	response *http.Response

	writer io.WriteCloser // into masked, which cannot fail
	masked bytes.Buffer
	err    error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.masked.Len() == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.from.Read(p)
		_, _ = b.writer.Write(p[:n])
		// After a break the tail stays held: it may be most of a credential.
		if errors.Is(b.err, io.EOF) {
			_ = b.writer.Close()
			maskHeader(b.masker, b.response.Trailer)
		}
	}
	n, _ := b.masked.Read(p)
	if b.masked.Len() > 0 {
		return n, nil
	}
	return n, b.err
}

// decodedBody decodes from the first Read on, so that the headers need not wait.
type decodedBody struct {
	raw     *bufio.Reader
	codings []string
	decoder io.Reader
}

func (b *decodedBody) Read(p []byte) (int, error) {
	if b.decoder == nil {
		if _, err := b.raw.Peek(1); err != nil { // an empty body is whole in any coding
			return 0, err
		}
		decoder, err := coding.NewReader(b.raw, b.codings)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, err
		}
		b.decoder = decoder
	}
	n, err := b.decoder.Read(p)
	if errors.Is(err, io.EOF) {
		// Only the message's own end brings the trailers, and shows that it did not break.
		if _, broke := io.Copy(io.Discard, b.raw); broke != nil {
			return n, broke
		}
	}
	return n, err
}
