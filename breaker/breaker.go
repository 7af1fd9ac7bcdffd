// Package breaker keeps calls away from a failing upstream, and says what may
// answer in its place.
//
// The package serves package gateway, which is the supported way to use it.
package breaker

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

var (
	errFaulty  = errors.New("the upstream failed")
	errNeutral = errors.New("the call says nothing about the upstream")
)

// Set holds one gateway's breakers. They are local to the process, and keep
// their state for as long as their settings stay the same.
type Set struct {
	log    *slog.Logger
	opened func(name string)

	mu       sync.Mutex
	breakers map[string]*breaker
}

type breaker struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	settings config.Breaker
	opened   atomic.Pointer[time.Time]
}

// NewSet returns a set in which every breaker is closed. opened is told, on a
// goroutine of its own, when one that was closed opens.
func NewSet(log *slog.Logger, opened func(name string)) *Set {
	return &Set{log: log, opened: opened, breakers: map[string]*breaker{}}
}

// Allow admits a call, or refuses it because the breaker is open. An admitted
// call must report its result, since it may be the one probe that a half-open
// breaker waits for. Only the first report counts.
func (s *Set) Allow(settings config.Breaker) (report func(call.Result), refusal *call.Problem) {
	if settings.Failures == 0 {
		return func(call.Result) {}, nil
	}
	b := s.get(settings)
	done, err := b.Allow()
	if err != nil {
		p := call.Refusef(call.CircuitOpen, "This call was not sent, because %s has been failing and is being left "+
			"to recover. Wait, then send the same call again.", settings.Name)
		if opened := b.opened.Load(); opened != nil {
			p.RetryAfter = max(time.Until(opened.Add(settings.Cooldown)), time.Second)
		}
		return nil, p
	}
	var once sync.Once
	return func(r call.Result) { once.Do(func() { done(verdict(r)) }) }, nil
}

// States names the state of each breaker that has seen a call: closed, open or
// half_open.
func (s *Set) States() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	states := make(map[string]string, len(s.breakers))
	for name, b := range s.breakers {
		states[name] = stateNames[b.State()]
	}
	return states
}

var stateNames = map[gobreaker.State]string{
	gobreaker.StateClosed: "closed", gobreaker.StateOpen: "open", gobreaker.StateHalfOpen: "half_open",
}

func verdict(r call.Result) error {
	switch {
	case r.Faulty:
		return errFaulty
	case r.Response == nil && !r.Relayed:
		return errNeutral
	default:
		return nil
	}
}

func (s *Set) get(settings config.Breaker) *breaker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.breakers[settings.Name]; b != nil && b.settings == settings {
		return b
	}
	b := &breaker{settings: settings}
	b.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Name:        settings.Name,
		Timeout:     settings.Cooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= settings.Failures },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNeutral) },
		// This runs under the breaker's lock, so it must not call the breaker.
		OnStateChange: func(name string, from, to gobreaker.State) {
			if from == gobreaker.StateClosed {
				go s.opened(name)
			}
			switch to {
			case gobreaker.StateOpen:
				b.opened.Store(new(time.Now()))
				s.log.Warn("breaker opened", "breaker", name, "cooldown", settings.Cooldown)
			case gobreaker.StateClosed:
				s.log.Info("breaker closed", "breaker", name)
			}
		},
	})
	s.breakers[settings.Name] = b
	return b
}
