package idempotency

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// How long a finished action is remembered, unless its tool says otherwise.
const (
	shortWindow = 10 * time.Minute
	longWindow  = 24 * time.Hour
)

// basis says what ties a call to its action.
type basis string

const (
	byKey      basis = "key"
	byContent  basis = "content"
	byIdentity basis = "identity"
	// byRetry is found by its content too, but only by an evident retry.
	byRetry basis = "retry"
	// byCall is an action that no retry can find. Its record only holds the intent.
	byCall basis = "call"
)

// subject is what a call's action is looked up by, and compared with.
type subject struct {
	call *call.Call
	tool *config.Tool

	basis basis
	key   string
	// base is the key without the repeat token.
	base string
	// plain is the key without the header that names the operation, if that makes a difference.
	plain   string
	window  time.Duration
	content string
	// broad and caller are the two names of callerNames.
	broad   string
	caller  string
	headers map[string]string
	// loop is the key of the count of its refusals, if one is kept.
	loop string
}

func (a *Actions) subjectOf(c *call.Call, tool *config.Tool, how Beginning) (*subject, *call.Problem) {
	s := &subject{call: c, tool: tool, basis: basisOf(c, tool), window: longWindow, key: asideKey(c.ID)}
	if how.Apart {
		s.basis = byCall
		return s, nil
	}
	if how.Remember && (s.basis == byCall || s.basis == byRetry && c.Effect == call.Idempotent && tool.Dedupe.By != config.ByRetry) {
		s.basis = byContent
	}
	if c.Key == "" && c.Effect == call.Write && tool.Dedupe.By == config.ByRequiredKey {
		return nil, call.Refuse(call.KeyRequired, "This call was not sent, because this tool needs an idempotency key. "+
			"Send it again with a key that is new for each action and the same for each retry.")
	}
	if (s.basis == byContent || s.basis == byRetry) && c.Run == "" {
		s.window = shortWindow
	}
	s.window = cmp.Or(tool.Dedupe.Window, s.window)
	mayLoop := c.Effect == call.Write && tool.Loop.Repeats > 0 && (s.basis != byRetry || tool.LoopsByRetry)
	if s.basis == byCall && !mayLoop {
		return s, nil
	}

	s.broad, s.caller = callerNames(a.keys, c)
	s.content = a.keys.Name("content", fingerprint(c, tool.Dedupe.Ignore))
	s.headers = a.headerDigests(c, tool, tool.Dedupe.Ignore.Headers)
	if mayLoop {
		s.loop = "loop/" + a.keys.Name(append([]string{"loop", s.caller, c.Upstream, s.content}, headerParts(c, tool, s.headers)...)...)
	}
	if s.basis == byCall {
		return s, nil
	}

	parts := []string{string(byKey), s.broad, c.Upstream, c.Key}
	switch s.basis {
	case byContent, byRetry: // one name, so that an action is still found after a change of dedupe.by
		parts = []string{string(byContent), s.broad, c.Upstream, c.Run, s.content}
	case byIdentity:
		parts = []string{string(byIdentity), c.Upstream, c.Tool, c.Identity}
	}
	s.base = actionPrefix + a.keys.Name(appendHeaders(parts, c, tool.Dedupe.Headers)...)
	// Equal arguments to CreateTable and to DeleteTable are two actions.
	if header := c.Operation.Header; header != "" && c.Key == "" && c.Identity == "" && !slices.Contains(tool.Dedupe.Headers, header) {
		s.plain, s.base = s.base, actionPrefix+a.keys.Name(appendHeaders([]string{s.base}, c, []string{header})...)
	}
	s.key = s.base
	if s.repeatable() && a.validRepeat(s.base, c.Repeat) {
		s.key, s.plain = actionPrefix+a.keys.Name("repeat", s.base, c.Repeat), ""
	}
	return s, nil
}

// appendHeaders appends the names and values of those of some headers that a call has.
func appendHeaders(parts []string, c *call.Call, names []string) []string {
	for _, name := range slices.Sorted(slices.Values(names)) {
		if values := c.Header[name]; values != nil {
			parts = append(parts, name, headerValue(name, values))
		}
	}
	return parts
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

func (s *subject) repeatable() bool {
	return (s.basis == byContent || s.basis == byIdentity) && s.tool.Dedupe.Repeat != config.RepeatNever
}

// headerDigests digests each header that may carry meaning.
func (a *Actions) headerDigests(c *call.Call, tool *config.Tool, ignore []string) map[string]string {
	digests := map[string]string{}
	for name, values := range c.Header {
		partOfCaller := c.Caller.User == "" && isCredential(name)
		if !partOfCaller && name != tool.KeyHeader && !ignoredHeader(name) && !slices.Contains(ignore, name) {
			digests[name] = a.keys.Name(name, headerValue(name, values))[:12]
		}
	}
	return digests
}

// Request names one caller's call exactly: nothing that the tool's settings
// ignore is left out, and two calls with one name may be given the same answer.
// Headers that never count for an action count here if they are listed.
func (a *Actions) Request(c *call.Call, tool *config.Tool, headers ...string) string {
	_, caller := callerNames(a.keys, c)
	parts := []string{"request", caller, c.Upstream, fingerprint(c, config.Paths{})}
	return a.keys.Name(append(parts, headerParts(c, tool, a.headerDigests(c, tool, nil), headers...)...)...)
}

// Content is like Request, but outlasts a refresh of a forwarded JWT.
func (a *Actions) Content(c *call.Call, tool *config.Tool) string {
	parts := []string{"whole content", a.Caller(c), c.Upstream, fingerprint(c, config.Paths{})}
	return a.keys.Name(append(parts, headerParts(c, tool, a.headerDigests(c, tool, nil))...)...)
}

// Repeats reports whether a call carries a repeat token that counts.
func (a *Actions) Repeats(c *call.Call, tool *config.Tool) bool {
	s, _ := a.subjectOf(c, tool, Beginning{Remember: true})
	return s != nil && s.base != "" && s.key != s.base
}

// headerParts lists the digests in order, then the values of dedupe.headers and of
// any more headers.
func headerParts(c *call.Call, tool *config.Tool, digests map[string]string, more ...string) []string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		parts = append(parts, digests[name])
	}
	for _, name := range slices.Concat(more, tool.Dedupe.Headers) {
		parts = append(parts, name, headerValue(name, c.Header[name]))
	}
	return parts
}

// upstreamKey shapes an action's name as a version 4 UUID, which some APIs
// insist on.
func (a *Actions) upstreamKey(actionID string) string {
	h := fmt.Sprintf("%x", digest(a.keys.Name("upstream key", actionID)))
	return h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-a" + h[15:18] + "-" + h[18:30]
}
