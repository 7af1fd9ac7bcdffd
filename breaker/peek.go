package breaker

import (
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Peek returns the refusal of an upstream whose breaker is open, or nil. Unlike Allow it admits
// no call, so it does not use up the one trial of a half-open breaker.
func (s *Set) Peek(settings config.Breaker) *call.Problem {
	if settings.Failures == 0 {
		return nil
	}
	b, _ := s.upstream(settings)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.circuit.State() != gobreaker.StateOpen {
		return nil
	}
	wait := max(time.Until(b.opened.Add(settings.Cooldown)), time.Second)
	return refuseUpstream(wait, settings.Name)
}

// PeekUpstream is Peek for a message that belongs to none of an upstream's tools. In observe mode it
// refuses nothing.
func (s *Set) PeekUpstream(u *config.Upstream) *call.Problem {
	if u.Observe {
		return nil
	}
	return s.Peek(u.Unlisted.Breaker)
}
