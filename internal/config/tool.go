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
	// FailedWhen and UnknownWhen are conditions on an answer that make its outcome failed
	// or unknown, whatever its status. Either may be nil.
	FailedWhen, UnknownWhen *expr.Condition
	// Guessed is set if the config does not say how these calls are deduplicated. Package
	// guess then chooses between ByContent and ByRetry from each call's name.
	Guessed bool
	// Effect is the effect of every call, and EffectOf computes one for each call. If
	// neither is set, the HTTP method or the MCP tool's annotations decide.
	Effect   call.Effect
	EffectOf *expr.Template
	// Run names the run of a call that names none. It may be nil. See NameRun.
	Run *expr.Template

	// Allow and Limits hold the upstream's and then the tool's own.
	Allow  []Allow
	Limits []Limit
	Loop   Loop
	// LoopsByRetry is set if Loop also applies to calls that are deduplicated ByRetry. It
	// does so only if the config sets loop, because a tool that runs tests may fail many
	// times in a row without any loop.
	LoopsByRetry bool
	ArgsSchema   *schema.Schema
	ResultSchema *schema.Schema

	Approval Approval
	Lock     *expr.Template
	Verify   *Verify
	Undo     *Undo

	// ResumeLive is set if a later launch calls the tool again, and gets no kept answer.
	ResumeLive bool
	// QueueFor is how long a write may wait for a tool that is away. With zero it is not queued.
	QueueFor time.Duration

	// ReadsArgs is set if any setting or rule reads a call's arguments. NeedsArgs is set
	// if something other than Allow and the rules does. The two are apart because Allow
	// and the rules can often decide a call without its arguments.
	ReadsArgs, NeedsArgs bool
	// Exempt marks settings that are not for an agent's use of a tool, but for the
	// gateway's side calls and for MCP's own messages (MCP.Control and MCP.Listing). Such
	// a call skips the rules, the AuthZEN decision point and the upstream's concurrency
	// queue, and gets no entry in a run's journal.
	Exempt bool
	// ErrorIsUnknown makes the outcome of an MCP tool's error unknown, instead of failed. That
	// is a result with isError, or a JSON-RPC error.
	ErrorIsUnknown bool

	Timeout time.Duration
	// Hold is how long a call waits for an equal call that is running, a lock, an approval,
	// a result from verify or a place in the queue.
	Hold time.Duration
	// RetryHold replaces Hold when a call that is deduplicated ByRetry finds an equal call
	// running. The agent may want both calls and not expect a refusal, so unless the
	// config sets hold, the second waits up to Timeout for the first one's answer.
	RetryHold time.Duration
	Retries   int
	KeyHeader string // the upstream's idempotency header, by canonical name; "" for none
	// KeyLifetime is how long the upstream remembers a key that it got in KeyHeader.
	KeyLifetime time.Duration
	NotRunOn    []int // the 5xx statuses that prove that the call did not run
	Breaker     Breaker
	Fallbacks   []Fallback
	Dedupe      Dedupe
	// Redact holds the upstream's paths and the tool's own.
	Redact Paths
	// Borrowed is set for the calls that match no tool. Such a call is often a tool's with a wrong
	// method or a typo, so it holds the redact paths of all the upstream's tools.
	Borrowed Paths

	setup setup // zero unless the tool is listed
}

// Breaker configures a circuit breaker. Tools with the same Name share one.
type Breaker struct {
	Name     string // UPSTREAM, or UPSTREAM.TOOL for a tool that sets its own
	Failures int    // in a row that open it; with 0 it never opens
	Cooldown time.Duration
}

// Fallback is one thing to try when a tool fails. Exactly one of URL, Stale and
// Static is set.
type Fallback struct {
	URL *url.URL
	// Headers are sent to URL. They are the fallback's own if it has any, or else the
	// upstream's.
	Headers       map[string]secret.Text
	CallerHeaders CallerHeaders
	// Credentials are the parts of Headers and of the URL's query that are masked in answers.
	Credentials []secret.Text
	// Tool is the MCP tool to call at URL. It is empty for the same tool.
	Tool string
	// Upstream is set for a fallback to another upstream, whose URL and credentials are
	// used.
	Upstream string
	// OAuth and SigV4 are the upstream's, unless the fallback has its own headers.
	OAuth *OAuth
	SigV4 *SigV4
	// Stale is the greatest age of an earlier answer that may be served again.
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
	Window time.Duration // zero means the default, which depends on the call
	By     By
	// IgnoreKeys makes equal calls one action whatever idempotency keys they have.
	IgnoreKeys bool
	Ignore     Paths
	// Headers lists, by canonical name, the headers in which two calls must also agree to
	// be one action.
	Headers  []string
	Identity *expr.Template
	Sets     *expr.Template // names what a call overwrites; nil means the protocol's default
	Repeat   Repeat
	Answer   Answer // empty means the protocol's default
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

// Paths is a list such as [args.a.b, query.c, headers.x-d, result.e], grouped by each
// path's first word. In Args and Result a path is a list of field names, and an empty one
// means the whole value. A path applies to every item of an array that it meets, and the
// name "*" matches any field.
type Paths struct {
	Args    [][]string
	Result  [][]string
	Query   []string
	Headers []string // canonical
}
