package stdio

import (
	"context"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// maxQueued is how many bytes may wait for a slow reader. Beyond that, all messages but responses
// are dropped. A process may be shared, so it is never made to wait for one of its readers.
const maxQueued = 4 << 20

// stream carries messages from a process to one HTTP response.
type stream struct {
	session session
	wake    chan struct{}

	mu     sync.Mutex
	queue  []*protocol.Message
	queued int
	err    error
}

func newStream(in session) *stream { return &stream{session: in, wake: make(chan struct{}, 1)} }

// push queues a message, and reports false if the stream has ended or is full.
func (s *stream) push(m *protocol.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.queued > maxQueued && !m.IsResponse() {
		return false
	}
	s.queue, s.queued = append(s.queue, m), s.queued+len(m.Raw)
	s.signal()
	return true
}

// end makes next return err once the queue is empty.
func (s *stream) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	s.signal()
}

func (s *stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) next(ctx context.Context) (*protocol.Message, error) {
	for {
		if m, err := s.pop(); m != nil || err != nil {
			return m, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *stream) pop() (*protocol.Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil, s.err
	}
	m := s.queue[0]
	s.queue[0], s.queue, s.queued = nil, s.queue[1:], s.queued-len(m.Raw)
	return m, nil
}

// events is a stream as the body of a response.
type events struct {
	ctx    context.Context
	from   *stream
	unread []byte
	close  func()
}

func (e *events) Read(b []byte) (int, error) {
	if len(e.unread) == 0 {
		m, err := e.from.next(e.ctx)
		if err != nil {
			return 0, err
		}
		e.unread = encodeEvent(m)
	}
	n := copy(b, e.unread)
	e.unread = e.unread[n:]
	return n, nil
}

func (e *events) Close() error {
	e.close()
	return nil
}

func encodeEvent(m *protocol.Message) []byte {
	return protocol.Event{Type: "message", Data: m.Raw}.Encode()
}
