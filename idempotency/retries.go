package idempotency

import (
	"cmp"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Retries says what becomes of the retries of an unknown action.
type Retries struct {
	// Held is set if a retry that came now would be refused. That ends after For, unless For is zero.
	Held bool
	For  time.Duration
	// Why says why they are not held, as a clause that can follow "because".
	Why string
}

// Retries works out what Begin would do with an exact retry of an unknown action, for an operator who
// must know whether it can wait. tool is the action's tool in the config that is in force, or nil if its
// upstream is gone. effect is that of the action's call, and approved says that the call needed an approval.
func (a *Actions) Retries(action Action, tool *config.Tool, effect call.Effect, approved bool) Retries {
	r, now := action.record, a.records.now()
	if why := r.whyNotFound(tool, approved); why != "" {
		return Retries{Why: why}
	}
	effect = cmp.Or(tool.Effect, effect)
	retry := arrival{names: a.names, lookup: &lookup{call: &call.Call{Effect: effect}, tool: tool}, time: now, now: now}
	keyless := r.Basis == byContent || r.Basis == byRetry
	if keyless && (tool.Dedupe.By == config.ByRetry || r.Basis == byRetry && (tool.Guessed || effect == call.Idempotent)) {
		retry.lookup.basis = byRetry
	}
	repeat := retry.isRepeat(r)
	switch {
	case repeat && r.Answered:
		return Retries{Why: "its agent had the tool's answer, and its tool takes an equal call after that for a new action"}
	case repeat:
		return Retries{Why: "its tool takes an equal call for a new action by now"}
	case retry.resendable(r):
		return Retries{Why: "its tool is safe to resend to"}
	case r.Basis == byContent && r.age(now) > longWindow:
		return Retries{Why: "it has no idempotency key, and is over 24 hours old"}
	case retry.lookup.basis == byRetry && r.Delivery == "":
		return Retries{Held: true, For: retry.blockedFor(r)}
	case r.Basis == byContent:
		return Retries{Held: true, For: longWindow - r.age(now)}
	case r.Basis == byRetry || r.Observed: // its record expires
		return Retries{Held: true, For: r.written.Add(longWindow).Sub(now)}
	default:
		return Retries{Held: true}
	}
}

// whyNotFound says why no retry is compared with r at all, or returns "".
func (r *record) whyNotFound(tool *config.Tool, approved bool) string {
	switch {
	case tool == nil:
		return "its upstream is no longer in the config, and a call under another name is another action"
	case tool.Upstream.Observe && !tool.Exempt: // side calls ignore observe mode
		return "its upstream is only observed"
	case tool.Effect == call.Read:
		return "its tool counts as a read"
	case tool.Dedupe.By == config.ByKey && !approved && r.Basis != byKey && r.Basis != byIdentity:
		return "it has no idempotency key, and its tool is deduplicated only by key"
	case r.Basis == byCall:
		return "it was not deduplicated"
	case r.key == ownKey(r.ID):
		return "an equal call has since been sent as a new action"
	default:
		return ""
	}
}
