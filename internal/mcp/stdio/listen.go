package stdio

import (
	"io"
	"slices"
)

// addGetStream registers a GET stream that a client has opened. It reports false if the stream's
// session is over.
func (s *supervisor) addGetStream(key processKey, get *stream) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded(key, get.session) {
		return false
	}
	s.getStreams[key] = append(s.getStreams[key], get)
	if s.retired {
		get.end(io.EOF)
	}
	if p := s.processes[key]; p != nil {
		p.requests.offerWaiting(get)
	}
	return true
}

// removeGetStream forgets a GET stream that has been closed. Its process's idle time starts now.
func (s *supervisor) removeGetStream(key processKey, get *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.getStreams[key] = slices.DeleteFunc(s.getStreams[key], func(other *stream) bool { return other == get })
	if len(s.getStreams[key]) == 0 {
		delete(s.getStreams, key)
	}
	if p := s.processes[key]; p != nil {
		p.touch()
	}
}

// endGetStreams ends the GET streams of a process's sessions. The lock is held.
func (s *supervisor) endGetStreams(key processKey) {
	for _, get := range s.getStreams[key] {
		get.end(io.EOF)
	}
}
