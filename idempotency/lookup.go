package idempotency

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// An action's window is how long its result is remembered. Unless the tool sets dedupe.window, it
// is shortWindow for a call that is found by its content and is in no run, and longWindow otherwise.
const (
	shortWindow = 10 * time.Minute
	longWindow  = 24 * time.Hour
)

// basis says how a retry finds its action. The values are stored.
type basis string

const (
	// byKey finds it by the idempotency key that the agent sent.
	byKey basis = "key"
	// byContent finds it by the call's method, path, query and body.
	byContent basis = "content"
	// byIdentity finds it by the tool's dedupe.identity, such as an order's id, whoever calls.
	byIdentity basis = "identity"
	// byRetry finds it by the content too, but stops only calls that are evidently retries. See retry.go.
	byRetry basis = "retry"
	// byCall means that no retry can find it. Its record exists only to hold the intent.
	byCall basis = "call"
)

// lookup is what Begin works out from a call: the keys under which its action may be found, and the
// digests that show whether a record there is really the same call.
type lookup struct {
	call *call.Call
	tool *config.Tool

	basis    basis
	window   time.Duration
	agentKey agentKey
	// key is where a new action's record goes, and aliases are the action's other keys. See aliases.go.
	key     string
	aliases []alias
	// home is what key was at first. It changes if a queued action has to keep it. See overwrite.go.
	home string
	// baseKey is what key would be without the call's repeat token.
	baseKey string
	// loopKey is the key under which the tool's refusals of this call are counted, if they are.
	loopKey string

	caller  caller
	session string
	content contents
	// headers has a digest of each significant header, and split of each other one that the config
	// tells actions apart by.
	headers, split map[string]string
	// request is a digest of the whole request as it was sent, which no config changes.
	request string
	// formerOwner is the caller as format 1 named it, if that name covers all its credentials.
	formerOwner string
	// retryOf is the id of the action that this very request was taken for a retry of before, if it was.
	retryOf string
}

// ownKey returns a key that is made from an action's id, so that no other call can find it.
func ownKey(actionID string) string { return actionPrefix + actionID }

// lookupOf refuses a write that has no idempotency key if its tool requires one.
func (n names) lookupOf(c *call.Call, tool *config.Tool, how Beginning) (*lookup, *call.Problem) {
	l := &lookup{call: c, tool: tool, basis: byCall, window: longWindow, agentKey: keyOf(c, tool), key: ownKey(c.ID)}
	if how.Apart {
		return l, nil
	}
	if l.agentKey.text == "" && c.Effect == call.Write && tool.Dedupe.By == config.ByRequiredKey {
		return nil, call.Refuse(call.KeyRequired, "This call was not sent, because this tool needs an idempotency key. "+
			"Send it again with a key that is new for each action and the same for each retry.")
	}
	l.basis = l.usualBasis()
	if how.Remember && (l.basis == byCall || l.basis == byRetry && c.Effect == call.Idempotent && tool.Dedupe.By != config.ByRetry) {
		l.basis = byContent
	}
	if l.basis == byCall && tool.QueueFor > 0 && !c.KeyOnly { // SDKs retry the answer "queued" by themselves
		l.basis = byRetry
	}
	if (l.basis == byContent || l.basis == byRetry) && c.Run == "" {
		l.window = shortWindow
	}
	l.window = cmp.Or(tool.Dedupe.Window, l.window)

	countsRefusals := c.Effect == call.Write && tool.Loop.Repeats > 0 && (l.basis != byRetry || tool.LoopsByRetry)
	if l.basis == byCall && !countsRefusals {
		return l, nil // nothing needs the digests
	}
	l.caller, l.content, l.headers = n.callerOf(c, c.Header), n.contentsOf(c, tool.Dedupe), n.headerDigests(c.Header)
	if countsRefusals {
		l.loopKey = n.loopKey(l)
	}
	if l.basis != byCall {
		n.findKeys(l)
		l.home = l.key
	}
	return l, nil
}

func (l *lookup) usualBasis() basis {
	switch c, by := l.call, l.tool.Dedupe.By; {
	case c.Identity != "":
		return byIdentity
	case l.agentKey.text != "":
		return byKey
	case c.Effect == call.Read, c.KeyOnly, by == config.ByKey:
		return byCall
	case l.mayBeRepeated():
		return byRetry
	default:
		return byContent
	}
}

// harmless reports whether doing the call a second time makes nothing new.
func (l *lookup) harmless() bool { return l.call.Effect == call.Idempotent || l.call.Guess != "" }

// mayBeRepeated reports whether an equal call is usually meant as a new action. See retry.go.
func (l *lookup) mayBeRepeated() bool { return l.harmless() || l.tool.Dedupe.By == config.ByRetry }

// headerCounts reports whether two calls must agree in a header to be a call and its retry.
func (l *lookup) headerCounts(name string) bool {
	return significantHeader(name) && name != l.tool.KeyHeader && !slices.Contains(l.tool.Dedupe.Ignore.Headers, name)
}

// sameContent reports whether the call has r's content, by any of the fingerprints of either.
func (l *lookup) sameContent(r *record) bool {
	return r.ID == l.retryOf || l.content.has(r.Content) || slices.ContainsFunc(r.Others, l.content.has)
}

// owns reports whether the call's caller may be given r's answer.
func (l *lookup) owns(r *record) bool {
	if r.Session != "" && l.session != "" && r.Session != l.session {
		return false
	}
	if r.fromFormat1() {
		return r.Caller == l.caller.exact || r.Caller == l.formerOwner
	}
	return r.Caller == l.caller.exact || r.Request == l.request
}

// repeatable reports whether the agent may do the action again by sending a repeat token.
func (l *lookup) repeatable() bool {
	return (l.basis == byContent || l.basis == byIdentity) && l.tool.Dedupe.Repeat != config.RepeatNever
}
