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

// lookup is what Begin works out from a call: the key of its action's record, and the digests
// that show whether a record under that key is really the same call.
type lookup struct {
	call *call.Call
	tool *config.Tool

	basis  basis
	window time.Duration
	// key is the key of the action's record.
	key string
	// baseKey is what key would be without the call's repeat token.
	baseKey string
	// legacyKey is where earlier versions stored the action, if that differs. They did not include
	// the header that names the operation, such as X-Amz-Target.
	legacyKey string
	// loopKey is the key under which the tool's refusals of this call are counted, if they are.
	loopKey string

	content string
	headers map[string]string
	// stableCaller and exactCaller are the two results of callerNames.
	stableCaller, exactCaller string
}

// ownKey returns a key that is made from an action's id, so that no other call can find it.
func ownKey(actionID string) string { return actionPrefix + actionID }

// lookupOf refuses a write that has no idempotency key if its tool requires one.
func (n names) lookupOf(c *call.Call, tool *config.Tool, how Beginning) (*lookup, *call.Problem) {
	l := &lookup{call: c, tool: tool, basis: byCall, window: longWindow, key: ownKey(c.ID)}
	if how.Apart {
		return l, nil
	}
	if c.Key == "" && c.Effect == call.Write && tool.Dedupe.By == config.ByRequiredKey {
		return nil, call.Refuse(call.KeyRequired, "This call was not sent, because this tool needs an idempotency key. "+
			"Send it again with a key that is new for each action and the same for each retry.")
	}
	l.basis = basisOf(c, tool)
	if how.Remember && (l.basis == byCall || l.basis == byRetry && c.Effect == call.Idempotent && tool.Dedupe.By != config.ByRetry) {
		l.basis = byContent
	}
	if (l.basis == byContent || l.basis == byRetry) && c.Run == "" {
		l.window = shortWindow
	}
	l.window = cmp.Or(tool.Dedupe.Window, l.window)

	countsRefusals := c.Effect == call.Write && tool.Loop.Repeats > 0 && (l.basis != byRetry || tool.LoopsByRetry)
	if l.basis == byCall && !countsRefusals {
		return l, nil // nothing needs the digests
	}
	l.stableCaller, l.exactCaller = callerNames(n.keys, c)
	l.content = n.keys.Name("content", fingerprint(c, tool.Dedupe.Ignore))
	l.headers = n.headerDigests(c, tool, tool.Dedupe.Ignore.Headers)
	if countsRefusals {
		l.loopKey = "loop/" + n.keys.Name(append([]string{"loop", l.exactCaller, c.Upstream, l.content}, headerParts(c, tool, l.headers)...)...)
	}
	if l.basis != byCall {
		l.key, l.baseKey, l.legacyKey = n.actionKeys(l)
	}
	return l, nil
}

func basisOf(c *call.Call, tool *config.Tool) basis {
	switch {
	case c.Identity != "":
		return byIdentity
	case c.Key != "":
		return byKey
	case c.Effect == call.Read, c.KeyOnly, tool.Dedupe.By == config.ByKey:
		return byCall
	case c.Effect == call.Idempotent, c.Guess != "", tool.Dedupe.By == config.ByRetry:
		return byRetry
	default:
		return byContent
	}
}

// actionKeys returns the three keys of an action that retries can find. See lookup for each.
func (n names) actionKeys(l *lookup) (key, base, legacy string) {
	c, headers := l.call, l.tool.Dedupe.Headers
	parts := []string{string(byKey), l.stableCaller, c.Upstream, c.Key}
	switch l.basis {
	case byContent, byRetry: // these share a key, so that an action is still found after dedupe.by is changed
		parts = []string{string(byContent), l.stableCaller, c.Upstream, c.Run, l.content}
	case byIdentity:
		parts = []string{string(byIdentity), c.Upstream, c.Tool, c.Identity}
	}
	base = actionPrefix + n.keys.Name(appendHeaders(parts, c, headers)...)
	// Some APIs name the operation in a header. CreateTable and DeleteTable with equal arguments
	// are two actions, so that header is part of the key.
	if header := c.Operation.Header; header != "" && c.Key == "" && c.Identity == "" && !slices.Contains(headers, header) {
		legacy, base = base, actionPrefix+n.keys.Name(appendHeaders([]string{base}, c, []string{header})...)
	}
	if l.repeatable() && n.validRepeat(base, c.Repeat) {
		return actionPrefix + n.keys.Name("repeat", base, c.Repeat), base, ""
	}
	return base, base, legacy
}

// repeatable reports whether the agent may do the action again by sending a repeat token.
func (l *lookup) repeatable() bool {
	return (l.basis == byContent || l.basis == byIdentity) && l.tool.Dedupe.Repeat != config.RepeatNever
}

// continuedID returns the id of old if a new claim would be another try at that same action, and
// otherwise "". Keeping the id keeps the idempotency key that the upstream is given.
func (l *lookup) continuedID(old *record) string {
	if old != nil && (old.State == call.Unknown || old.State == call.NotRun && old.Content == l.content) {
		return old.ID
	}
	return ""
}
