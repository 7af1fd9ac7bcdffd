package pipeline

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// attempts is what has been sent for one call, and what all of it together proves. The zero value
// is a call that was stopped before it could be sent.
type attempts struct {
	count int
	// last is the result that speaks for the call: that of the last attempt, unless that was a
	// fallback which failed.
	last call.Result
	// write is set for a call that has a claim.
	write bool
	// once is set for a call that must not be resent if it may have run, whatever its effect.
	once bool
	// inDoubt is set once an attempt of this call, or an earlier call of its action, may have run.
	// From then on, only a success can settle the action.
	inDoubt bool
	// cutOff is set once the answer to any attempt has broken off after the tool may have done the work.
	cutOff bool
	// kept are the writes that were given to Attempt.Keep.
	kept []store.Write
	// conditionErr says why the tool's failed_when or unknown_when could not be evaluated.
	conditionErr error
}

// outcome is what the attempts together say. A read that broke off has simply failed, since it changes nothing.
func (a *attempts) outcome() call.Outcome {
	switch outcome := a.last.Outcome; {
	case a.inDoubt && outcome != call.Done && outcome != call.Pending:
		return call.Unknown
	case !a.write && outcome == call.Unknown:
		return call.Failed
	default:
		return outcome
	}
}

// spent reports whether a call that is sent only once may have run, so that nothing may follow it.
func (a *attempts) spent() bool { return a.once && a.last.Outcome != call.NotRun }

// resendRefused reports whether the tool refused an action that may have run before. The first
// attempt may be the very reason, as when a second DELETE gets 404, so the refusal must not pass
// for the action's answer.
func (a *attempts) resendRefused() bool { return a.inDoubt && a.last.Outcome == call.Failed }
