package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/coding"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	// minRate, in bytes a second, is what a body must keep up once its first
	// read_timeout has passed.
	minRate = 16 << 10
	// maxTrusted is the most that is set aside on the word of a Content-Length.
	maxTrusted = 64 << 10
)

// Lenient reads and writes JSON that other programs accept.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ErrTooDeep is wrapped by CheckJSON's error for nesting beyond the limit.
var ErrTooDeep = errors.New("its JSON is nested too deep")

// ReadBody returns a request's body as it came, and decompressed as the header
// that will be forwarded says.
func ReadBody(w http.ResponseWriter, r *http.Request, forwarded http.Header, limits config.Requests) (raw, decoded []byte, problem *call.Problem) {
	if r.ContentLength == 0 {
		return nil, nil, nil
	}
	if r.ContentLength > limits.MaxBody {
		return nil, nil, tooLarge("its body is", limits.MaxBody)
	}
	paced := pacedReader{
		from: http.MaxBytesReader(w, r.Body, limits.MaxBody), control: http.NewResponseController(w),
		silence: limits.ReadTimeout, due: time.Now().Add(limits.ReadTimeout),
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxTrusted)+bytes.MinRead))
	_, err := buffer.ReadFrom(&paced)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, nil, tooLarge("its body is", limits.MaxBody)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, nil, BadRequest(fmt.Errorf("its body came too slowly: the time-out is %s", limits.ReadTimeout))
	}
	if err != nil {
		return nil, nil, BadRequest(errors.New("its body is cut off or wrongly framed"))
	}
	_ = paced.control.SetReadDeadline(time.Time{})

	raw = buffer.Bytes()
	decoded, err = coding.Decode(raw, coding.Of(forwarded), limits.MaxBody)
	if errors.Is(err, coding.ErrTooLarge) {
		return nil, nil, tooLarge("its body, once decompressed, is", limits.MaxBody)
	}
	if err != nil {
		return nil, nil, BadRequest(fmt.Errorf("its body cannot be decompressed: %w", err))
	}
	return raw, decoded, nil
}

func tooLarge(what string, limit int64) *call.Problem {
	return call.Refusef(call.TooLarge, "This call was not sent, because %s larger than %d bytes. Send less.", what, limit)
}

// pacedReader fails when a body falls silent, or falls behind minRate.
type pacedReader struct {
	from    io.Reader
	control *http.ResponseController
	silence time.Duration
	due     time.Time
}

func (p *pacedReader) Read(b []byte) (int, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(min(time.Until(p.due), p.silence))) // not every writer has deadlines
	n, err := p.from.Read(b)
	p.due = p.due.Add(time.Duration(n) * time.Second / minRate)
	return n, err
}

// CheckJSON fails unless text is one JSON value within a depth. The error says
// where, and quotes nothing.
func CheckJSON(text []byte, maxDepth int) error {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= maxDepth && jsontext.Value(text).IsValid(Lenient) {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), Lenient)
	for {
		_, err := decoder.ReadToken()
		if decoder.StackDepth() > maxDepth {
			return fmt.Errorf("%w: more than %d levels", ErrTooDeep, maxDepth)
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("its body is not valid JSON at byte %d", syntax.ByteOffset)
		}
		if err != nil {
			return errors.New("its body is not valid JSON: it ends too soon")
		}
		if decoder.StackDepth() > 0 {
			continue
		}
		if end := decoder.InputOffset(); len(bytes.Trim(text[end:], " \t\r\n")) > 0 {
			return fmt.Errorf("its body is not valid JSON: more follows the value that ends at byte %d", end)
		}
		return nil
	}
}
