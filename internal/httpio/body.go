package httpio

import (
	"errors"
	"fmt"
	"net/http"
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
	decoded, problem, err := Decode(w, r, raw, forwarded, limits)
	if err != nil {
		return nil, nil, Unreadable(err)
	}
	return raw, decoded, problem
}

// Receive reads a request's body of up to most bytes. One that is over requests.max_body
// goes to disk. If w is a Meter, a large body counts against the gateway's bounds, and may be
// refused, and a revocation ends the reading. The caller must close the body.
func Receive(w http.ResponseWriter, r *http.Request, limits config.Requests, most int64) (*spool.Body, *call.Problem) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > most {
		return nil, Unreadable(TooLarge{Limit: most})
	}
	room, w := roomOf(w) // MaxBytesReader does not unwrap a Meter
	from := &pacedReader{
		from: http.MaxBytesReader(w, r.Body, most), control: http.NewResponseController(w), room: room,
		silence: limits.ReadTimeout, due: time.Now().Add(limits.ReadTimeout),
	}
	stop := room.OnRevoked(from.hurry)
	body, problem := from.receive(r.ContentLength, limits)
	stop()
	if problem == nil && body.Size() > limits.MaxBody && coding.Of(r.Header) != nil {
		problem = room.AwaitDecompressing(r.Context())
	}
	if problem != nil {
		body.Close()
		return nil, problem
	}
	_ = from.control.SetReadDeadline(time.Time{})
	return body, nil
}

// Decode decompresses a body in memory, up to requests.max_body. It returns an error if the
// body cannot be decompressed, and a problem if the gateway has no memory to spare for it now.
// If w is a Meter, it also waits for the memory with which to parse the body.
func Decode(w http.ResponseWriter, r *http.Request, raw []byte, h http.Header, limits config.Requests) ([]byte, *call.Problem, error) {
	room, _ := roomOf(w)
	codings := coding.Of(h)
	if len(codings) == 0 {
		return raw, room.AwaitParsing(r.Context(), raw), nil
	}
	if problem := room.AwaitDecompressing(r.Context()); problem != nil {
		return nil, problem, nil
	}
	decoded, err := coding.Decode(raw, codings, limits.MaxBody)
	if errors.Is(err, coding.ErrTooLarge) { // the room keeps its memory, since the body may be decompressed as a stream
		return nil, nil, TooLarge{Limit: limits.MaxBody, Decoded: true}
	}
	if err != nil {
		return nil, room.AwaitParsing(r.Context(), raw), fmt.Errorf("its body cannot be decompressed: %w", err)
	}
	if problem := room.HoldBody(int64(len(raw) + len(decoded))); problem != nil {
		return nil, problem, nil
	}
	return decoded, room.AwaitParsing(r.Context(), decoded), nil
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
