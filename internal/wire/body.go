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

// minRate, in bytes a second, is what a body must keep up once its first
// read_timeout has passed.
const minRate = 16 << 10

// Lenient reads and writes JSON that other programs accept.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ErrTooDeep is wrapped by CheckJSON's error for nesting beyond the limit.
var ErrTooDeep = errors.New("its JSON is nested too deep")

// ReadBody returns a request's body as it came, and decompressed as the header
// that will be forwarded says. If w is a Meter, a large body needs room in it.
func ReadBody(w http.ResponseWriter, r *http.Request, forwarded http.Header, limits config.Requests) (raw, decoded []byte, problem *call.Problem) {
	if r.ContentLength == 0 {
		return nil, nil, nil
	}
	if r.ContentLength > limits.MaxBody {
		return nil, nil, tooLarge("its body is", limits.MaxBody)
	}
	meter, metered := w.(*Meter)
	if metered {
		w = meter.ResponseWriter // MaxBytesReader does not unwrap it
	}
	if problem := meter.grow(r.ContentLength); problem != nil {
		return nil, nil, problem
	}
	paced := pacedReader{
		from: http.MaxBytesReader(w, r.Body, limits.MaxBody), control: http.NewResponseController(w),
		silence: limits.ReadTimeout, due: time.Now().Add(limits.ReadTimeout),
	}
	raw, problem, err := readAll(&paced, r.ContentLength, meter)
	if problem != nil {
		return nil, nil, problem
	}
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

	// Only decompressing shows how much room it takes, so a large body asks for the most.
	codings := coding.Of(forwarded)
	decoded, err = coding.Decode(raw, codings, min(small, limits.MaxBody))
	if errors.Is(err, coding.ErrTooLarge) {
		if problem := meter.grow(int64(len(raw)) + limits.MaxBody); problem != nil {
			return nil, nil, problem
		}
		decoded, err = coding.Decode(raw, codings, limits.MaxBody)
		meter.shrink(int64(len(raw) + len(decoded)))
	}
	if errors.Is(err, coding.ErrTooLarge) {
		return nil, nil, tooLarge("its body, once decompressed, is", limits.MaxBody)
	}
	if err != nil {
		return nil, nil, BadRequest(fmt.Errorf("its body cannot be decompressed: %w", err))
	}
	return raw, decoded, nil
}

// readAll reads a body whose declared length is negative if it has none. That length
// is believed only once the first small part has come.
func readAll(from io.Reader, declared int64, meter *Meter) ([]byte, *call.Problem, error) {
	body := make([]byte, 0, min(max(declared, 0), small)+bytes.MinRead)
	for {
		n, err := from.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			return body, nil, nil
		}
		if err != nil {
			return nil, nil, err
		}
		if len(body) == cap(body) {
			size := 2 * int64(len(body))
			if declared > int64(len(body)) {
				size = declared
			}
			if problem := meter.grow(size); problem != nil {
				return nil, problem, nil
			}
			body = append(make([]byte, 0, size+1), body...) // one more, to read the end into
		}
	}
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
