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

// attempt takes one call through its breakers, and reports its result to them.
type attempt struct {
	set      *Set
	settings config.Breaker
	describe func() Source
	// known is the result of describe, once that has been needed.
	known *Source

	upstream pass
	// narrow holds the passes of the caller's breaker and the route's, where those exist.
	narrow [2]pass
	once   sync.Once
}

// scopes says, in the order of attempt.narrow, whom each breaker shuts out.
var scopes = [2]string{"one caller", "all callers"}

func (a *attempt) source() *Source {
	if a.known == nil {
		a.known = new(a.describe())
	}
	return a.known
}

func (a *attempt) party() string { return a.source().Party }

func (a *attempt) keys() [2]narrowKey {
	s := a.source()
	return [2]narrowKey{{a.settings.Name, s.Route, s.Caller}, {a.settings.Name, s.Route, ""}}
}

// enter asks the narrowest breaker first, so that a caller who is shut out anyway does not use up
// the trial call of a wider breaker.
func (a *attempt) enter() *call.Problem {
	upstream, anyNarrow := a.set.upstream(a.settings)
	var wait time.Duration
	for i := 0; anyNarrow && i < len(a.narrow); i++ {
		b := a.set.findNarrow(a.keys()[i], a.settings, "", false)
		if b == nil {
			continue
		}
		a.narrow[i], wait = b.admit(a.party)
		if wait > 0 && i == 0 {
			return refuse(wait, "your last calls to this tool have all failed. They may have something wrong in them, so read the tool's errors")
		}
		if wait > 0 {
			return refuse(wait, "this tool has been failing for several callers and is being left to recover")
		}
	}
	a.upstream, wait = upstream.admit(a.party)
	if wait > 0 {
		return refuseUpstream(wait, a.settings.Name)
	}
	return nil
}

func refuseUpstream(wait time.Duration, name string) *call.Problem {
	return refuse(wait, name+" has been failing and is being left to recover")
}

func refuse(wait time.Duration, why string) *call.Problem {
	p := call.Refusef(call.CircuitOpen, "This call was not sent, because %s. Wait, then send the call again.", why)
	p.RetryAfter = wait
	return p
}

func (a *attempt) report(r call.Result) {
	a.once.Do(func() {
		wide, narrow := verdicts(r)
		if a.upstream.breaker != nil {
			from, to := a.upstream.report(wide, a.party)
			a.set.announce(a.upstream.breaker, from, to, scopes[1])
		}
		for i := range a.narrow {
			a.reportNarrow(i, narrow)
		}
	})
}

// reportNarrow creates a narrow breaker at its first failure, and drops it after a success.
func (a *attempt) reportNarrow(i int, verdict error) {
	p := a.narrow[i]
	if p.breaker == nil && errors.Is(verdict, errFaulty) {
		p, _ = a.set.findNarrow(a.keys()[i], a.settings, a.source().Tool, true).admit(a.party)
	}
	if p.breaker == nil {
		return
	}
	from, to := p.report(verdict, a.party)
	a.set.announce(p.breaker, from, to, scopes[i])
	if verdict == nil && to == gobreaker.StateClosed {
		a.set.forget(a.keys()[i])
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
