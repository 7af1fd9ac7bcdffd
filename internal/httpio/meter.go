package httpio

import (
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// revokedTime is how long a revoked caller may go on sending a body, or reading an answer. That is
// enough for a prompt one to be told what came of its call, and frees the share of a slow one.
const revokedTime = 500 * time.Millisecond

// Meter is a ResponseWriter that counts a large answer in its call's room, for as long as the agent
// takes to accept it.
//
// Meters are not pooled: a late write through one would reach another caller.
type Meter struct {
	http.ResponseWriter
	Room *limit.Room
}

// Unwrap is for http.ResponseController.
func (m *Meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *Meter) Write(b []byte) (int, error) {
	if len(b) <= limit.Small {
		return m.ResponseWriter.Write(b)
	}
	done := m.Room.WhileUnread(int64(len(b)))
	defer done()
	stop := m.Room.OnRevoked(func(*call.Problem) {
		_ = http.NewResponseController(m.ResponseWriter).SetWriteDeadline(time.Now().Add(revokedTime)) // not every writer has deadlines
	})
	defer stop()
	return m.ResponseWriter.Write(b)
}

// roomOf returns the room of a writer that is a Meter, or else nil. It also returns the writer inside.
func roomOf(w http.ResponseWriter) (*limit.Room, http.ResponseWriter) {
	if meter, ok := w.(*Meter); ok {
		return meter.Room, meter.ResponseWriter
	}
	return nil, w
}
