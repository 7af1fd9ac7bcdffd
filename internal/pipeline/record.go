package pipeline

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxDecoded is how much of a compressed answer is read where its start is enough.
	maxDecoded = 1 << 20
	// maxUploadStart is how much of an upload is searched for secrets that its tool may echo.
	maxUploadStart = 64 << 10
)

// The decisions that a record can have besides the problem codes.
const (
	DecisionSent     = "sent"
	DecisionReplayed = "replayed"
	DecisionFallback = "fallback"
)

// lenient accepts JSON that holds what an agent sent, such as text that is not UTF-8.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// recorder makes one call's audit record, span and metrics. No secret gets past it.
type recorder struct {
	call *call.Call
	// tool is nil for a call that was refused before its tool was known.
	tool *config.Tool
	// unmatched is set for a call that was refused while it was read. It may have been meant for another tool.
	unmatched bool
	config    *config.Config
	// side is nil for an agent's call.
	side *sideCall
	// delivery is set if the gateway sends a stored call, and storable if the call can be stored.
	delivery *deliveryTry
	storable Storable
	// launch is nil for a call that takes no part in one.
	launch *launch
	// storeTime is when the call began, on the store's clock.
	storeTime int64
	// policyVersion is that of the last config to authorize the call.
	policyVersion string
	observer      observer
	trace         trace

	// base knows the config's secrets. learned also knows those in this call; request sets it.
	base, learned *redact.Redactor
	// asked is the result of request, once that has been called.
	asked *audit.Call
	// These have the query and the arguments for the index, if asked has only a part of them.
	uncutQuery, uncutArgs jsontext.Value
	// brief is set for a model call that got a kept answer. Its record leaves the prompt, the headers and the
	// answer to that of the first call, since redacting them again would take much of a replay's time.
	brief bool

	// The steps note these as the call passes them.
	action, actionKey, approvalID string
	sentBy                        string
	doubtful                      bool
	// stepsSeen is how far the steps of its run had come when a condition last read them.
	stepsSeen store.Position
	// hasRoom is set once the audit log has room for the call, and its caller may use that room.
	hasRoom bool
}

func (p *Pipeline) newRecorder(c *call.Call, parsed Parsed, target Sender) *recorder {
	r := &recorder{call: c, tool: parsed.Tool, config: p.Config, policyVersion: p.Config.Policy.Version, base: p.Redactor, storeTime: p.Audit.StoreTime(c.Time)}
	r.trace = trace{tracer: p.Tracer, call: c, label: labelNone}
	r.trace.message, _ = target.(Traced)
	if parsed.Tool != nil {
		r.observer.on = parsed.Tool.Upstream.Observe
		r.trace.label, r.trace.unchanged = cmp.Or(parsed.Label, parsed.Tool.Name, labelUnlisted), r.observer.on
	}
	noteTarget(r, target)
	return r
}

func (p *Pipeline) newSideRecorder(c *call.Call, side *sideCall, tool *config.Tool) *recorder {
	return &recorder{
		call: c, tool: tool, config: p.Config, side: side, policyVersion: p.Config.Policy.Version, base: p.Redactor, storeTime: p.Audit.StoreTime(c.Time),
		trace: trace{tracer: p.Tracer, call: c, label: labelSide, side: true},
	}
}

// isStep reports whether the call belongs in the journal of its run. Side calls and MCP's control
// messages do not. A call that was refused while it was read does, if it is known who made it.
func (r *recorder) isStep() bool {
	if r.unmatched {
		return r.call.Caller.Agent != ""
	}
	return r.tool != nil && !r.tool.Exempt
}

// noteAction notes the action that the call belongs to.
func (r *recorder) noteAction(verdict idempotency.Verdict) {
	r.action, r.actionKey, r.doubtful = verdict.Action, verdict.Key, r.doubtful || verdict.Doubtful
	r.sentBy = verdict.SentBy
}

// hide adds secrets that the tool may echo, such as the access token that it was sent.
func (r *recorder) hide(secrets []string) {
	if len(secrets) > 0 {
		r.request()
		r.learned = r.learned.With(secrets...)
	}
}

// request returns the redacted record of what was asked. It is made once.
func (r *recorder) request() *audit.Call {
	if r.asked != nil {
		return r.asked
	}
	c := r.call
	contentType, body := readable(c)
	if r.brief {
		body = nil
	}
	paths := r.requestPaths(body)
	// A value that the request holds under a name such as "password" is masked wherever the tool
	// echoes it. It is not masked elsewhere in the request itself, or an agent could hide any fact
	// by also sending it as a password.
	own := r.base.WithCredential(c.Credential.Token)
	r.learned = own.Learn(c.Header, c.Query, contentType, body, paths).With(redact.PathSecrets(c.Path)...)
	r.asked = &audit.Call{
		CallID: c.ID, Issuer: c.Caller.Issuer, Agent: c.Caller.Agent, User: c.Caller.User, Act: c.Caller.Chain,
		TokenID: c.Caller.TokenID, Run: own.Short(c.Run), Launch: own.WithoutPatterns().Short(c.Launch), Model: own.Short(c.Model),
		Upstream: c.Upstream, Tool: own.Short(c.Tool), Effect: c.Effect, Method: own.Short(c.Method), Path: own.Path(c.Path),
		Decision: DecisionSent, Outcome: call.Pending, PolicyVersion: r.policyVersion, Observed: r.observer.on, StoreTime: r.storeTime,
	}
	if r.tool != nil && r.tool.Name == c.Tool { // the config's own name, by which the tool is looked up again
		r.asked.Tool = own.WithoutPatterns().Short(c.Tool)
	}
	if r.side != nil {
		r.asked.Side, r.asked.About = r.side.kind, r.side.about
	}
	if c.Caller.Agent == "" { // a stranger must not be able to fill the log with headers and bodies
		return r.asked
	}
	r.noteKind(r.asked)
	r.asked.Key = r.key(paths.Headers)
	r.asked.Query, r.uncutQuery = own.QueryPayload(c.Query, paths.Query)
	if r.brief {
		r.asked.Args = fmt.Appendf(nil, `"[as in %s]"`, r.launch.resumed)
		return r.asked
	}
	r.asked.AgentReason = r.learned.Short(strings.TrimSpace(c.Reason))
	r.asked.Headers = r.learned.Header(c.Header, paths.Headers)
	payload := own.Payload
	if r.asked.Kind == audit.KindModel {
		payload = own.Prompt
	}
	r.asked.Args, r.uncutArgs = payload(contentType, body, paths.Args, r.config.Audit.MaxPayload)
	if c.Body.Upload != nil && c.Body.Args == nil {
		r.asked.Args, r.uncutArgs = fmt.Appendf(nil, `"[upload, %d bytes]"`, c.Body.Upload.Size), nil
	}
	return r.asked
}

// readable returns as much of a call's body as the redactor can be given.
func readable(c *call.Call) (contentType string, body []byte) {
	switch contentType = c.Header.Get("Content-Type"); {
	case c.Body.Upload == nil:
		return contentType, c.Body.Bytes
	case c.Body.Args != nil:
		return "application/json", c.Body.Args
	default:
		start, _ := io.ReadAll(io.LimitReader(c.Body.Upload.Open(), maxUploadStart)) // what could be read is enough
		return contentType, start
	}
}

// record returns the record of a call that has ended.
func (r *recorder) record(end ending) audit.Record {
	r.brief = r.launch.asksModel() && r.launch.resumed != "" && end.answer.Problem == nil
	c, answer, entry := r.call, end.answer, *r.request()
	entry.Decision, entry.Outcome, entry.Attempts, entry.Fallback = decisionOf(answer), answer.Outcome, end.sent.count, string(answer.Fallback)
	entry.Action, entry.ActionKey, entry.Approval, entry.Doubtful = r.action, r.actionKey, r.approvalID, r.doubtful
	entry.Would, entry.Rule, entry.PolicyVersion = r.observer.would, r.observer.rule, r.policyVersion
	entry.DurationMS = float64(time.Since(c.Time).Microseconds()) / 1000

	entry.Recovered, entry.Delivery = answer.Recovered(), r.delivery.id(answer.Problem)
	if r.launch != nil {
		entry.Resumed, entry.Live = r.launch.resumed, r.launch.live
	}
	if end.sent.count == 0 {
		entry.Follows = r.sentBy
	} else if answer.Replayed { // it lost its own answer, and waited until its action was settled
		entry.Decision = DecisionSent
	}
	if c.Guess != "" {
		entry.Guess = "by retry, because it " + c.Guess
	}
	if r.doubtful || c.Guess != "" {
		entry.When = whenOf(r.learned, c.Operation)
	}
	var uncutResult jsontext.Value
	if response := cmp.Or(answer.Response, end.sent.last.Response); response != nil {
		entry.Result, uncutResult = r.noteAnswer(&entry, response, end.sent.last)
	}
	cause := cmp.Or(end.sent.last.Err, end.sent.conditionErr)
	if p := answer.Problem; p != nil {
		entry.Status, entry.Detail = p.Status, r.learned.Short(strings.TrimSuffix(p.Detail, p.Unrecorded))
		entry.Rule, cause = cmp.Or(p.Rule, entry.Rule), cmp.Or(p.Cause, cause)
	}
	if cause != nil {
		entry.Error = r.learned.Short(cause.Error())
	}
	return audit.Record{ID: c.ID, Type: audit.TypeCall, Time: c.Time.UTC(), Call: &entry, Uncut: present(r.uncutQuery, r.uncutArgs, uncutResult)}
}

// present returns the values that are not nil.
func present(values ...jsontext.Value) (found []jsontext.Value) {
	for _, value := range values {
		if value != nil {
			found = append(found, value)
		}
	}
	return found
}

func decisionOf(answer call.Answer) string {
	switch {
	case answer.Problem != nil:
		return string(answer.Problem.Code)
	case answer.Replayed:
		return DecisionReplayed
	case answer.Fallback != "":
		return DecisionFallback
	default:
		return DecisionSent
	}
}
