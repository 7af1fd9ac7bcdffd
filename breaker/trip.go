package breaker

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// trip is one call's way through its breakers.
type trip struct {
	set      *Set
	settings config.Breaker
	describe func() Source
	known    *Source

	upstream pass
	// narrow holds the passes of the caller's breaker and the route's, where those exist.
	narrow [2]pass
	once   sync.Once
}

// scopes says, in the order of trip.narrow, whom each breaker shuts out.
var scopes = [2]string{"one caller", "all callers"}

func (t *trip) source() *Source {
	if t.known == nil {
		t.known = new(t.describe())
	}
	return t.known
}

func (t *trip) party() string { return t.source().Party }

func (t *trip) keys() [2]narrowKey {
	s := t.source()
	return [2]narrowKey{{t.settings.Name, s.Route, s.Caller}, {t.settings.Name, s.Route, ""}}
}

// enter asks the narrowest breaker first, so that a caller who is shut out takes no trial call
// from the others.
func (t *trip) enter() *call.Problem {
	upstream, anyNarrow := t.set.upstream(t.settings)
	var wait time.Duration
	for i := 0; anyNarrow && i < len(t.narrow); i++ {
		b := t.set.findNarrow(t.keys()[i], t.settings, "", false)
		if b == nil {
			continue
		}
		if t.narrow[i], wait = b.admit(t.party); wait > 0 && i == 0 {
			return refuse(wait, "your last calls to this tool have all failed. They may have something wrong in them, so read the tool's errors")
		} else if wait > 0 {
			return refuse(wait, "this tool has been failing for several callers and is being left to recover")
		}
	}
	if t.upstream, wait = upstream.admit(t.party); wait > 0 {
		return refuse(wait, t.settings.Name+" has been failing and is being left to recover")
	}
	return nil
}

func refuse(wait time.Duration, why string) *call.Problem {
	p := call.Refusef(call.CircuitOpen, "This call was not sent, because %s. Wait, then send the call again.", why)
	p.RetryAfter = wait
	return p
}

func (t *trip) report(r call.Result) {
	t.once.Do(func() {
		wide, narrow := verdicts(r)
		if t.upstream.breaker != nil {
			from, to := t.upstream.report(wide, t.party)
			t.set.announce(t.upstream.breaker, from, to, scopes[1])
		}
		for i := range t.narrow {
			t.reportNarrow(i, narrow)
		}
	})
}

func (t *trip) reportNarrow(i int, verdict error) {
	p := t.narrow[i]
	if p.breaker == nil && errors.Is(verdict, errFaulty) {
		p, _ = t.set.findNarrow(t.keys()[i], t.settings, t.source().Tool, true).admit(t.party)
	}
	if p.breaker == nil {
		return
	}
	from, to := p.report(verdict, t.party)
	if t.set.announce(p.breaker, from, to, scopes[i]); verdict == nil && to == gobreaker.StateClosed {
		t.set.forget(t.keys()[i])
	}
}

// verdicts says what a result means for the upstream's breaker, and for the narrow ones.
func verdicts(r call.Result) (wide, narrow error) {
	switch {
	case r.Faulty && showsDown(r):
		return errFaulty, errNeutral
	case r.Faulty:
		return nil, errFaulty
	case r.Response == nil && !r.Relayed:
		return errNeutral, errNeutral
	default:
		return nil, nil
	}
}

// showsDown reports whether a failure is no connection, a time-out, or 502 to 504.
func showsDown(r call.Result) bool {
	if r.Response == nil {
		return r.TimedOut || r.Outcome == call.NotRun
	}
	return r.TimedOut || r.Response.Status >= http.StatusBadGateway && r.Response.Status <= http.StatusGatewayTimeout
}
