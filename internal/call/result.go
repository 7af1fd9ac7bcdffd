package call

import (
	"context"
	"net/http"
	"time"
)

// Response is a tool's answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte // as the tool encoded it
	// Partial is set when Body is only the start of the answer.
	Partial bool
	// NotFound is set on a fresh answer which says that there is no such object.
	NotFound bool
	// Recovered is set if verify or an operator gave this answer, in place of the tool's lost one.
	Recovered bool
}

// Result is what came of sending a call once.
type Result struct {
	Outcome Outcome
	// Response is nil when the tool gave no answer. Err then says why; it is
	// also set when an answer broke off.
	Response *Response
	Err      error
	// Tail is the end of a model's answer that was too large to keep, which holds its token counts.
	Tail []byte
	// Reply is how the adapter gives this attempt's answer to the agent. It may be nil.
	Reply    Reply
	TimedOut bool
	// TooLarge is set if the answer was dropped unread because of its size.
	TooLarge bool
	// Faulty is set when the upstream itself failed, as with a 5xx or a time-out. Only such an
	// attempt is retried, leads to a fallback, or counts towards opening a breaker.
	Faulty bool
	// Relayed is set once part of the answer has gone to the agent, so that no
	// other answer can take its place.
	Relayed bool
	// OnlyNotifications is set if what was relayed is no part of the answer proper, as with MCP's
	// progress. A stored answer can then still end the stream.
	OnlyNotifications bool
	// Final marks a refusal of the request itself, such as a 400, which the tool would give
	// again. A 401 or a 429 is not final, because the same request may succeed later.
	Final bool
	// RetryAfter is how long the tool asked to be left alone.
	RetryAfter time.Duration
	// Made is the path of what the call created, if the tool named one.
	Made string
	// Unsettled marks an answer that met the tool's unknown_when: the tool itself does not know yet.
	Unsettled bool
	// Inconclusive marks a refusal whose outcome is unknown only because of what its text says,
	// such as "timed out".
	Inconclusive bool
	// Accepted marks an answer with which the tool only promises to do the work, such as an MCP task.
	// The outcome is pending if the adapter will find out how that work ends.
	Accepted bool
	// Delivered is when the last byte of a relayed answer went to the agent, which may have
	// left since. It is zero if the agent does not have the whole answer yet.
	Delivered time.Time
}

// Reply is one attempt's answer in its protocol's own form, with all that Response leaves out.
type Reply interface {
	// Give writes the answer to the agent, or ends one that is being relayed. a is the answer
	// that the pipeline made of the attempt.
	Give(a Answer)
}

// FallbackKind says where an answer came from when the tool failed.
type FallbackKind string

// The kinds of fallback.
const (
	FallbackURL    FallbackKind = "url"
	FallbackStale  FallbackKind = "stale"
	FallbackStatic FallbackKind = "static"
)

// Answer is what the agent is to be told: the Problem if there is one, and otherwise the Response.
type Answer struct {
	Problem *Problem
	// With a Problem, Response is nil or the earlier answer that the problem is about.
	Response *Response
	// Reply is set if Response is an attempt's own answer, or if an attempt has begun to relay
	// its answer. The adapter must then answer through it.
	Reply    Reply
	Outcome  Outcome
	Replayed bool
	Fallback FallbackKind
	// Repeat is a token with which the agent can do the action again.
	Repeat string
	// OnLoss, if it is not nil, must be called if the answer turns out not to have reached the
	// agent. The agent's next equal call is then taken for a retry.
	OnLoss func(context.Context) error
}

// Recovered reports whether the answer is the replay of a result that verify or an operator gave.
func (a Answer) Recovered() bool { return a.Replayed && a.Response != nil && a.Response.Recovered }
