package httpio

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// small is the size up to which a body or an answer is not counted. The bounds on calls and
// connections limit the memory that small ones take, and this way large ones cannot get them
// refused.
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

// Release gives back the memory and the disk space that the request's body was counted for.
func (m *Meter) Release() {
	m.shrink(0)
	m.share.Add(limit.Spooled, -m.spooled)
}

// grow reserves memory for a body of size bytes in all. A nil Meter always has room.
func (m *Meter) grow(size int64) *call.Problem {
	if m == nil || size <= max(small, m.body) {
		return nil
	}
	if problem := m.share.Take(limit.Bodies, size-m.body, m.body); problem != nil {
		m.Header().Set("Retry-After", "1") // set here so that MCP's form of the problem has it too
		return problem
	}
	m.body = size
	return nil
}

// spool reserves disk space for a body of size bytes in all.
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

// shrink gives back the memory that is reserved beyond size.
func (m *Meter) shrink(size int64) {
	if m != nil && size < m.body {
		m.share.Add(limit.Bodies, size-m.body)
		m.body = size
	}
}
