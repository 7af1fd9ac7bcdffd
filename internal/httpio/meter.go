package httpio

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// small is the size up to which a body or an answer is not counted. The bounds on
// calls and connections cover those, and large ones cannot crowd them out.
const small = 64 << 10

// Meter is a ResponseWriter that counts the bytes held for its request: the body
// that Receive reads, and an answer for as long as the agent takes to accept it.
//
// Meters are not pooled: a late write through one would reach another caller.
type Meter struct {
	http.ResponseWriter
	share limit.Share
	// body is the bytes in memory, and spooled those on disk.
	body, spooled int64
}

// NewMeter wraps a request's writer. Its handler must call Release.
func NewMeter(w http.ResponseWriter, share limit.Share) *Meter {
	return &Meter{ResponseWriter: w, share: share}
}

// Unwrap is for http.ResponseController.
func (m *Meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *Meter) Write(b []byte) (int, error) {
	if size := int64(len(b)); size > small {
		m.share.Add(limit.Answers, size)
		defer m.share.Add(limit.Answers, -size)
	}
	return m.ResponseWriter.Write(b)
}

// Release ends the count of the body.
func (m *Meter) Release() {
	m.shrink(0)
	m.share.Add(limit.Spooled, -m.spooled)
}

// grow makes room for a body of a size. A nil Meter always has room.
func (m *Meter) grow(size int64) *call.Problem {
	if m == nil || size <= max(small, m.body) {
		return nil
	}
	if problem := m.share.Take(limit.Bodies, size-m.body, m.body); problem != nil {
		m.Header().Set("Retry-After", "1") // also where the problem is put in MCP's form
		return problem
	}
	m.body = size
	return nil
}

// spool makes room on disk for a body of a size.
func (m *Meter) spool(size int64) *call.Problem {
	if m == nil || size <= m.spooled {
		return nil
	}
	if problem := m.share.Take(limit.Spooled, size-m.spooled, m.spooled); problem != nil {
		return problem
	}
	m.spooled = size
	return nil
}

func (m *Meter) shrink(size int64) {
	if m != nil && size < m.body {
		m.share.Add(limit.Bodies, size-m.body)
		m.body = size
	}
}
