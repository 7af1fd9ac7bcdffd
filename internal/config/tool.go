package config

import (
	"net/url"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/config/schema"
	"github.com/toolgw/toolgw/internal/config/secret"
)

// Tool is one operation, with what it inherits from its upstream filled in.
type Tool struct {
	Name     string
	Upstream *Upstream
	Match    *route.Pattern
	// When narrows Match to the calls for which it holds. It may be nil.
	When *expr.Condition
	// FailedWhen and UnknownWhen read an outcome from an answer. Either may be nil.
	FailedWhen, UnknownWhen *expr.Condition
	// Guessed is set if a call's name decides whether it goes by content or by retry.
	Guessed bool
	// Effect is fixed, or EffectOf gives it; with neither it is the protocol's to say.
	Effect   call.Effect
	EffectOf *expr.Template

	// Allow and Limits hold the upstream's and then the tool's own.
	Allow  []Allow
	Limits []Limit
	Loop   Loop
	// LoopsByRetry is set if Loop also covers calls that go by retry. By default it does not,
	// since a test may well fail many times between edits.
	LoopsByRetry bool
	ArgsSchema   *schema.Schema
	ResultSchema *schema.Schema

	Approval Approval
	Lock     *expr.Template
	Verify   *Verify
	Undo     *SideCall

	// ReadsArgs is set if anything judges a call by its arguments, and NeedsArgs if something
	// other than allow and the rules does. Those two may settle a call without them.
	ReadsArgs, NeedsArgs bool
	// Exempt is set where no rule and no decision point applies.
	Exempt bool
	// ErrorIsUnknown takes an MCP result with isError for an unknown outcome.
	ErrorIsUnknown bool

	Timeout time.Duration
	Hold    time.Duration
	// RetryHold is how long a call that goes by retry waits for its twin. It may well be meant,
	// and its agent may not expect to be turned away, so by default it waits for the answer.
	RetryHold time.Duration
	Retries   int
	KeyHeader string // canonical
	NotRunOn  []int
	Breaker   Breaker
	Fallbacks []Fallback
	Dedupe    Dedupe
	// Redact holds the upstream's paths and the tool's own.
	Redact Paths
}

// Breaker configures a circuit breaker. Tools with the same Name share one.
type Breaker struct {
	Name     string // UPSTREAM, or UPSTREAM.TOOL for a tool that sets its own
	Failures int    // 0 never opens
	Cooldown time.Duration
}

// Fallback is one thing to try when a tool fails. Exactly one of URL, Stale and
// Static is set.
type Fallback struct {
	URL *url.URL
	// Headers go to URL: its own if it names any, else the upstream's.
	Headers map[string]secret.Text
	// Credentials are the parts of Headers and of the URL's query that are masked in answers.
	Credentials []secret.Text
	// Tool is the MCP tool to call at URL, if it is another.
	Tool string
	// Upstream names the upstream whose URL and credentials are used, if it is another.
	Upstream string
	// OAuth is the upstream's, if the fallback names no headers.
	OAuth  *OAuth
	Stale  time.Duration
	Static *Static
}

// Static is a fixed answer.
type Static struct {
	Status      int
	ContentType string
	Body        []byte
}

// Dedupe says what makes two calls one action.
type Dedupe struct {
	Window time.Duration // zero leaves it to the kind of call
	By     By
	Ignore Paths
	// Headers make a call another action when they differ. Names are canonical.
	Headers  []string
	Identity *expr.Template
	Sets     *expr.Template // nil leaves it to the protocol
	Repeat   Repeat
	Answer   Answer // empty leaves it to the protocol
}

// By says which calls are deduplicated.
type By string

// The values of dedupe.by.
const (
	ByContent     By = "content"
	ByRetry       By = "retry"
	ByKey         By = "key"
	ByRequiredKey By = "required_key"
)

// Repeat says how an agent can do a finished action again on purpose.
type Repeat string

// The values of dedupe.repeat.
const (
	RepeatToken    Repeat = "token"
	RepeatApproval Repeat = "approval"
	RepeatNever    Repeat = "never"
)

// Answer says what the retry of a finished action gets.
type Answer string

// The values of dedupe.answer.
const (
	AnswerReplay Answer = "replay"
	AnswerNotice Answer = "notice"
)

// Paths is a list such as args.a.b, query.c, headers.x-d, result.e, sorted by
// its first word. In Args and Result a path is its names in order, and is empty
// for the whole value. A path passes through arrays, and the name "*" fits any.
type Paths struct {
	Args    [][]string
	Result  [][]string
	Query   []string
	Headers []string // canonical
}
