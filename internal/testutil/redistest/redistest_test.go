package redistest

import (
	"net"
	"testing"
	"time"
)

func TestServerLife(t *testing.T) {
	var s *Server
	t.Run("test", func(t *testing.T) {
		s = Start(t)
		for _, step := range []struct {
			name    string
			do      func()
			answers bool
		}{
			{"Pause", s.Pause, false},
			{"Resume", s.Resume, true},
			{"Kill", s.Kill, false},
			{"Restart", s.Restart, true},
			{"Pause", s.Pause, false},
		} {
			within := 20 * time.Millisecond
			if step.do(); step.answers {
				within = startTimeout
			}
			if got := s.answers(within); got != step.answers {
				t.Errorf("after %s, answers = %v", step.name, got)
			}
			if claim, err := net.ListenPacket("udp", s.Addr); err == nil {
				_ = claim.Close()
				t.Errorf("after %s, another test could take the port", step.name)
			}
		}
	})
	if s.redis != nil || s.answers(20*time.Millisecond) {
		t.Error("the server outlived its test")
	}
}
