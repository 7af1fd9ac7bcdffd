package httpio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/spool"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// pacedReader fails when a body falls silent, or falls behind MinRate.
type pacedReader struct {
	from    io.Reader
	control *http.ResponseController
	room    *limit.Room
	silence time.Duration
	due     time.Time

	// mu orders the setting of deadlines, and guards revoked.
	mu      sync.Mutex
	revoked *call.Problem
}

// hurry gives the body of a revoked caller only revokedTime more to arrive.
func (p *pacedReader) hurry(revoked *call.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = revoked
	_ = p.control.SetReadDeadline(time.Now().Add(revokedTime))
}

// receive reads the whole body. declared is its Content-Length, or negative. The caller must close
// the body, also after a problem.
func (p *pacedReader) receive(declared int64, limits config.Requests) (_ *spool.Body, problem *call.Problem) {
	var start []byte
	if declared <= limits.MaxBody {
		start, problem = p.readUpTo(limits.MaxBody+1, declared)
	}
	body := spool.Of(start)
	if problem == nil && max(declared, body.Size()) > limits.MaxBody {
		problem = p.spill(body, limits.SpoolDir)
	}
	return body, problem
}

func (p *pacedReader) Read(b []byte) (int, error) {
	p.mu.Lock()
	if p.revoked == nil {
		_ = p.control.SetReadDeadline(time.Now().Add(min(time.Until(p.due), p.silence))) // not every writer has deadlines
	}
	p.mu.Unlock()
	n, err := p.from.Read(b)
	p.due = p.due.Add(time.Duration(n) * time.Second / MinRate)
	return n, err
}

// readUpTo reads the body into memory, or its first most bytes. declared is its
// Content-Length, or negative. That much is allocated only after the first 64 KiB have come, so
// that a header alone cannot make the gateway allocate much.
func (p *pacedReader) readUpTo(most, declared int64) ([]byte, *call.Problem) {
	if problem := p.room.HoldBody(declared); problem != nil {
		return nil, problem
	}
	from, body := io.LimitReader(p, most), make([]byte, 0, min(max(declared, 0), limit.Small)+bytes.MinRead)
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
			if size > most/2 { // go straight to the limit, to avoid another large copy
				size = most
			}
			if declared > int64(len(body)) {
				size = declared
			}
			if problem := p.room.HoldBody(size); problem != nil {
				return nil, problem
			}
			body = append(make([]byte, 0, size+1), body...) // one byte more, so that the read which finds EOF has room
		}
	}
}

// spill moves a body to disk and reads the rest of it there. It takes room as the bytes
// come, so that a caller cannot hold room just by declaring a length.
func (p *pacedReader) spill(body *spool.Body, dir string) *call.Problem {
	if problem := p.room.HoldUpload(body.Size() + 1); problem != nil {
		return problem
	}
	if err := body.Spill(dir); err != nil {
		return cannotSpool(err)
	}
	_ = p.room.HoldBody(0) // giving back is never refused
	buffer := make([]byte, limit.Small)
	for {
		n, err := p.Read(buffer)
		if problem := p.room.HoldUpload(body.Size() + int64(n)); problem != nil {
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.revoked != nil {
		return p.revoked
	}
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
