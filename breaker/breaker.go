// Package breaker keeps calls away from what is failing, and says what may answer in its place.
//
// A call passes up to three breakers, so that a failure shuts out no more than it speaks for:
//
//   - The upstream's counts the failures that show it to be down.
//   - A caller's counts that caller's other failures on one tool or route. Those may come
//     from its own bad input.
//   - A route's counts the same failures of all callers, and opens only once several have failed.
//
// The package serves package gateway, which is the supported way to use it.
package breaker

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/config"
)

var (
	errFaulty  = errors.New("the call failed")
	errNeutral = errors.New("the call says nothing to this breaker")
)

// breaker is a gobreaker that knows who has failed.
type breaker struct {
	settings config.Breaker
	// label is its name in metrics and events. Several breakers may share one.
	label string
	// quorum is how many parties must be among the failures in a row that open it.
	quorum int

	// mu is held for every use of the circuit, so its callbacks may use the fields below.
	mu      sync.Mutex
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	// failed lists the parties of the current failures in a row, up to the quorum.
	failed []string
	// culprit is the party whose failure opened it, and trying is set during that party's own trial.
	culprit string
	trying  bool
	// opened is when it last opened, or the culprit's trial last failed.
	opened time.Time
}

func newBreaker(settings config.Breaker, label string, quorum int) *breaker {
	b := &breaker{settings: settings, label: label, quorum: quorum}
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:    settings.Cooldown,
		IsExcluded: func(err error) bool { return errors.Is(err, errNeutral) },
		ReadyToTrip: func(c gobreaker.Counts) bool {
			return int(c.ConsecutiveFailures) >= settings.Failures && len(b.failed) >= quorum
		},
		OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				b.opened = time.Now()
			}
		},
	})
	return b
}

// pass is a breaker's permission for one call.
type pass struct {
	*breaker
	done func(error)
}

// admit gives a pass, or else says how long to wait. party is asked only when it matters.
//
// The culprit has trials of its own, which neither take the others' turn nor shut them out again
// if they fail. Otherwise its failing calls could keep the breaker open for good.
func (b *breaker) admit(party func() string) (_ pass, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait = time.Until(b.opened.Add(b.settings.Cooldown))
	if b.circuit.State() == gobreaker.StateClosed || party() != b.culprit {
		if done, err := b.circuit.Allow(); err == nil {
			return pass{b, done}, 0
		}
	} else if wait < 0 && !b.trying {
		b.trying = true
		return pass{b, b.endOwnTrial}, 0
	}
	return pass{}, max(wait, time.Second)
}

func (b *breaker) endOwnTrial(verdict error) {
	if b.trying = false; errors.Is(verdict, errFaulty) {
		b.opened = time.Now()
	} else if done, err := b.circuit.Allow(); err == nil {
		done(verdict)
	}
}

// report counts the result of a call, and returns the states before and after.
func (p pass) report(verdict error, party func() string) (from, to gobreaker.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	from = p.circuit.State()
	failed := errors.Is(verdict, errFaulty)
	if verdict == nil {
		p.failed = nil
	} else if failed && len(p.failed) < p.quorum && !slices.Contains(p.failed, party()) {
		p.failed = append(p.failed, party())
	}
	p.done(verdict)
	if to = p.circuit.State(); to == gobreaker.StateOpen && from != to {
		p.culprit = party()
	}
	return from, to
}

// state also says for how long the breaker has not opened. While the culprit waits out a cooldown
// of its own, the breaker counts as open.
func (b *breaker) state() (state gobreaker.State, quiet time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if state, quiet = b.circuit.State(), time.Since(b.opened); state == gobreaker.StateHalfOpen && quiet < b.settings.Cooldown {
		state = gobreaker.StateOpen
	}
	return state, quiet
}
