package httpio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/httpio/spool"
)

// MinRate is the lowest average rate, in bytes a second, at which a body may be sent. It applies
// once the first time-out has passed.
const MinRate = 16 << 10

// ReadBody reads a body of up to requests.max_body into memory. It returns the bytes as they came,
// and decompressed by the Content-Encoding in forwarded. If w is a Meter, a large body counts
// against the gateway's bounds, and may be refused.
func ReadBody(w http.ResponseWriter, r *http.Request, forwarded http.Header, limits config.Requests) (raw, decoded []byte, problem *call.Problem) {
	body, problem := Receive(w, r, limits, limits.MaxBody)
	if problem != nil {
		return nil, nil, problem
	}
	raw, _ = body.Bytes() // it is within max_body
	decoded, problem, err := Decode(w, raw, forwarded, limits)
	if err != nil {
		return nil, nil, Unreadable(err)
	}
	return raw, decoded, problem
}

// Receive reads a request's body of up to most bytes. One that is over requests.max_body
// goes to disk. If w is a Meter, a large body counts against the gateway's bounds, and may be
// refused. The caller must close the body.
func Receive(w http.ResponseWriter, r *http.Request, limits config.Requests, most int64) (*spool.Body, *call.Problem) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > most {
		return nil, Unreadable(TooLarge{Limit: most})
	}
	meter, metered := w.(*Meter)
	if metered {
		w = meter.ResponseWriter // MaxBytesReader does not unwrap it
	}
	from := &pacedReader{
		from: http.MaxBytesReader(w, r.Body, most), control: http.NewResponseController(w),
		silence: limits.ReadTimeout, due: time.Now().Add(limits.ReadTimeout),
	}
	var start []byte
	var problem *call.Problem
	if r.ContentLength <= limits.MaxBody {
		start, problem = from.readUpTo(limits.MaxBody+1, r.ContentLength, meter)
		if problem != nil {
			return nil, problem
		}
	}
	body := spool.Of(start)
	if max(r.ContentLength, body.Size()) > limits.MaxBody {
		if problem := from.spill(body, limits.SpoolDir, meter); problem != nil {
			body.Close()
			return nil, problem
		}
	}
	_ = from.control.SetReadDeadline(time.Time{})
	return body, nil
}

// Decode decompresses a body in memory, up to requests.max_body. It returns an error if the
// body cannot be decompressed, and a problem if the gateway has no memory to spare for it now.
func Decode(w http.ResponseWriter, raw []byte, h http.Header, limits config.Requests) ([]byte, *call.Problem, error) {
	meter, _ := w.(*Meter)
	codings := coding.Of(h)
	// The decoded size is not known in advance. So try a small size first, and if that is not
	// enough, reserve the most that is allowed and give back what was not needed.
	decoded, err := coding.Decode(raw, codings, min(small, limits.MaxBody))
	if errors.Is(err, coding.ErrTooLarge) {
		if problem := meter.grow(int64(len(raw)) + limits.MaxBody); problem != nil {
			return nil, problem, nil
		}
		decoded, err = coding.Decode(raw, codings, limits.MaxBody)
		meter.shrink(int64(len(raw) + len(decoded)))
	}
	if errors.Is(err, coding.ErrTooLarge) {
		return nil, nil, TooLarge{Limit: limits.MaxBody, Decoded: true}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("its body cannot be decompressed: %w", err)
	}
	return decoded, nil, nil
}

// TooLarge is the error of a body over a limit.
type TooLarge struct {
	Limit int64
	// Decoded is set if it is only over the limit once it is decompressed.
	Decoded bool
}

func (e TooLarge) Error() string {
	if e.Decoded {
		return fmt.Sprintf("its body, once decompressed, is larger than %d bytes", e.Limit)
	}
	return fmt.Sprintf("its body is larger than %d bytes", e.Limit)
}

// Unreadable returns the problem of a body that cannot be read. The error completes "This
// call was not sent, because".
func Unreadable(err error) *call.Problem {
	if _, ok := errors.AsType[TooLarge](err); ok {
		return call.Refusef(call.TooLarge, "This call was not sent, because %v. Send less.", err)
	}
	return BadRequest(err)
}

// pacedReader fails when a body falls silent, or falls behind MinRate.
type pacedReader struct {
	from    io.Reader
	control *http.ResponseController
	silence time.Duration
	due     time.Time
}

func (p *pacedReader) Read(b []byte) (int, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(min(time.Until(p.due), p.silence))) // not every writer has deadlines
	n, err := p.from.Read(b)
	p.due = p.due.Add(time.Duration(n) * time.Second / MinRate)
	return n, err
}

// readUpTo reads the body into memory, or its first limit bytes. declared is its
// Content-Length, or negative. That much is allocated only after the first 64 KiB have come, so
// that a header alone cannot make the gateway allocate much.
func (p *pacedReader) readUpTo(limit, declared int64, meter *Meter) ([]byte, *call.Problem) {
	if problem := meter.grow(declared); problem != nil {
		return nil, problem
	}
	from, body := io.LimitReader(p, limit), make([]byte, 0, min(max(declared, 0), small)+bytes.MinRead)
	for {
		n, err := from.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, p.explain(err)
		}
		if len(body) == cap(body) {
			size := 2 * int64(len(body))
			if size > limit/2 { // go straight to the limit, to avoid another large copy
				size = limit
			}
			if declared > int64(len(body)) {
				size = declared
			}
			if problem := meter.grow(size); problem != nil {
				return nil, problem
			}
			body = append(make([]byte, 0, size+1), body...) // one byte more, so that the read which finds EOF has room
		}
	}
}

// spill moves a body to disk and reads the rest of it there. It takes room as the bytes
// come, so that a caller cannot hold room just by declaring a length.
func (p *pacedReader) spill(body *spool.Body, dir string, meter *Meter) *call.Problem {
	if problem := meter.spool(body.Size() + 1); problem != nil {
		return problem
	}
	if err := body.Spill(dir); err != nil {
		return cannotSpool(err)
	}
	meter.shrink(0)
	buffer := make([]byte, small)
	for {
		n, err := p.Read(buffer)
		if problem := meter.spool(body.Size() + int64(n)); problem != nil {
			return problem
		}
		if _, err := body.Write(buffer[:n]); err != nil {
			return cannotSpool(err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return p.explain(err)
		}
	}
}

// explain returns the problem of a body that did not come whole.
func (p *pacedReader) explain(err error) *call.Problem {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Unreadable(TooLarge{Limit: over.Limit})
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return BadRequest(fmt.Errorf("its body came too slowly: the time-out is %s", p.silence))
	}
	return BadRequest(errors.New("its body is cut off or wrongly framed"))
}

func cannotSpool(cause error) *call.Problem {
	p := call.Refuse(call.Unavailable, "This call was not sent, because the gateway has no room on disk for its body. "+
		"That says nothing of any earlier try. Wait a moment and send the same call again.")
	p.Rule, p.Cause = "requests.spool_dir", cause
	return p
}
