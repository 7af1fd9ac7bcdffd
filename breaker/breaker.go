// Package breaker has the circuit breakers that keep calls away from a failing tool, and the
// fallbacks that may answer in its place.
//
// A breaker is closed while all is well. It opens after a number of failures in a row, and then
// refuses calls. After a cooldown it is half-open: it lets one trial call through, and closes if
// that succeeds.
//
// A call passes up to three breakers, so that one agent's bad calls do not shut out the others:
//
//   - The upstream's breaker counts the failures that show the whole upstream to be down: no
//     connection, a time-out, or a status from 502 to 504.
//   - A caller's breaker counts that caller's other failures, such as a 500, on one tool or route.
//     They may come from its own bad input.
//   - A route's breaker counts those other failures for all callers. It opens only once three
//     different parties have failed (see Source).
//
// The last two kinds are called narrow.
//
// The package serves package gateway, which is the supported way to use it.
package breaker

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// A breaker is told of each call by a verdict: nil for a success, or one of these.
var (
	errFaulty  = errors.New("the call failed")
	errNeutral = errors.New("the call says nothing to this breaker")
)

// breaker is one circuit breaker. It wraps a gobreaker, and also remembers whose calls failed.
type breaker struct {
	settings config.Breaker
	// label is its name in metrics. Several breakers may share one.
	label string
	// quorum is how many different parties must have failed in a row before it opens.
	quorum int

	// mu is held for every use of the circuit, so its callbacks may use the fields below.
	mu      sync.Mutex
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	// failed lists the parties of the current failures in a row, up to the quorum.
	failed []string
	// openedBy is the party whose failure opened it, and trying is set during that party's own trial.
	openedBy string
	trying   bool
	// opened is when it last opened, or when the trial of openedBy last failed.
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

// name is the breaker's label, but names the host where that stands for all other hosts.
func (b *breaker) name() string { return strings.Replace(b.label, call.OtherHosts, b.settings.Name, 1) }

// pass is a breaker's permission for one call.
type pass struct {
	*breaker
	done func(error)
}

// admit returns a pass, or else how long to wait. It calls party only if the breaker is not closed.
//
// The party that opened the breaker gets trial calls of its own. They do not use up the one trial
// that the others share, and do not open the breaker again for the others if they fail. Without
// that, one agent's failing calls could keep the breaker open for everyone, for ever.
func (b *breaker) admit(party func() string) (_ pass, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait = time.Until(b.opened.Add(b.settings.Cooldown))
	if b.circuit.State() == gobreaker.StateClosed || party() != b.openedBy {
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
	b.trying = false
	if errors.Is(verdict, errFaulty) {
		b.opened = time.Now()
		return
	}
	if done, err := b.circuit.Allow(); err == nil {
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
	to = p.circuit.State()
	if to == gobreaker.StateOpen && from != to {
		p.openedBy = party()
	}
	return from, to
}

// state returns the breaker's state, and how long ago it last opened. It counts as open while the
// party that opened it is waiting for its next trial.
func (b *breaker) state() (state gobreaker.State, sinceOpened time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	state, sinceOpened = b.circuit.State(), time.Since(b.opened)
	if state == gobreaker.StateHalfOpen && sinceOpened < b.settings.Cooldown {
		state = gobreaker.StateOpen
	}
	return state, sinceOpened
}

func (b *breaker) isOpen() bool {
	state, _ := b.state()
	return state == gobreaker.StateOpen
}
