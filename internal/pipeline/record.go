package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxRecorded bounds the args and the result in a record.
	maxRecorded = 16 << 10
	// maxDecoded is how much of a compressed answer is read for its record.
	maxDecoded = 1 << 20
	// maxUploadStart is how much of an upload is searched for secrets that its tool may echo.
	maxUploadStart = 64 << 10
)

// The decisions that are not problem codes.
const (
	DecisionSent     = "sent"
	DecisionReplayed = "replayed"
	DecisionFallback = "fallback"
)

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func (f *flight) redactPaths() config.Paths {
	if f.tool == nil {
		return config.Paths{}
	}
	return f.tool.Redact
}

// resultPaths returns what is masked in the record of a result. That is all of it if arguments
// are to be masked and could not be read, since the tool may have echoed them.
func (f *flight) resultPaths() [][]string {
	paths := f.redactPaths()
	if len(paths.Args) > 0 && f.call.Body.Opaque() {
		return [][]string{{}}
	}
	return paths.Result
}

// request returns the redacted story of what was asked.
func (f *flight) request() *audit.Call {
	if f.story != nil {
		return f.story
	}
	c, paths := f.call, f.redactPaths()
	contentType, body := readable(c)
	// What the request holds under telling names is masked wherever the tool echoes
	// it, but not in the request itself: an agent could hide any fact by also
	// sending it as a password.
	r := f.Redactor.WithCredential(c.Credential.Token)
	f.redactor = r.Learn(c.Header, c.Query, contentType, body, redact.Paths{Args: paths.Args, Query: paths.Query, Headers: paths.Headers})
	f.story = &audit.Call{
		CallID: c.ID, Issuer: c.Caller.Issuer, Agent: c.Caller.Agent, User: c.Caller.User, Act: c.Caller.Chain,
		TokenID: c.Caller.TokenID, Run: r.Short(c.Run), Model: r.Short(c.Model),
		Upstream: c.Upstream, Tool: r.Short(c.Tool), Effect: c.Effect, Method: r.Short(c.Method), Path: r.Short(c.Path),
		Decision: DecisionSent, Outcome: call.Pending, PolicyVersion: f.Config.Policy.Version,
		Observed: f.tool != nil && f.observing(),
	}
	if f.errand != nil {
		f.story.Side, f.story.About = f.errand.kind, f.errand.about
	}
	if c.Caller.Agent != "" { // anyone can send headers; only callers may fill the log with them
		f.story.Query = r.Query(c.Query, paths.Query)
		f.story.Headers = f.redactor.Header(c.Header, paths.Headers)
		f.story.Args = r.Body(contentType, body, paths.Args, maxRecorded)
		if c.Body.Upload != nil && c.Body.Args == nil {
			f.story.Args = fmt.Appendf(nil, `"[upload, %d bytes]"`, c.Body.Upload.Size)
		}
	}
	return f.story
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

// intent is the record that stands for the call if the gateway dies.
func (f *flight) intent() []byte {
	return audit.Encode(audit.Record{ID: f.call.ID, Type: audit.TypeIntent, Time: f.call.Time.UTC(), Call: f.request()})
}

func (f *flight) record(answer call.Answer) audit.Record {
	story := *f.request()
	story.Outcome, story.Attempts, story.Fallback = answer.Outcome, f.attempts, string(answer.Fallback)
	story.Action, story.ActionKey, story.Approval = f.action, f.actionKey, f.approvalID
	story.Would, story.Rule = f.would, f.wouldRule
	story.DurationMS = float64(time.Since(f.call.Time).Microseconds()) / 1000

	if f.call.Guess != "" {
		story.Guess = "by retry, because it " + f.call.Guess
	}
	if story.Doubtful = f.doubtful; f.doubtful || f.call.Guess != "" {
		story.When = whenOf(f.redactor, f.call.Operation)
	}
	cause := cmp.Or(f.result.Err, f.unread)
	if response := cmp.Or(answer.Response, f.result.Response); response != nil {
		body, _ := coding.Decode(response.Body, coding.Of(response.Header), maxDecoded) // its start is enough
		story.Status = response.Status
		story.Result = f.redactor.Body(response.Header.Get("Content-Type"), body, f.resultPaths(), maxRecorded)
	}
	switch p := answer.Problem; {
	case p != nil:
		story.Decision, story.Status, story.Detail = string(p.Code), p.Status, f.redactor.Short(p.Detail)
		story.Rule, cause = cmp.Or(p.Rule, story.Rule), cmp.Or(p.Cause, cause)
	case answer.Replayed:
		story.Decision = DecisionReplayed
	case answer.Fallback != "":
		story.Decision = DecisionFallback
	}
	if cause != nil {
		story.Error = f.redactor.Short(cause.Error())
	}
	return audit.Record{ID: f.call.ID, Type: audit.TypeCall, Time: f.call.Time.UTC(), Call: &story}
}

// recordCommit returns the Commit that audits a call's record.
func recordCommit(log *audit.Log, record audit.Record) idempotency.Commit {
	dropped := false
	return func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		if dropped && log.Err() != nil { // the log would count each try as one more lost record
			return nil, idempotency.ErrDropped
		}
		results, err := log.Append(ctx, record, with...)
		if dropped = errors.Is(err, audit.ErrFull); dropped {
			return nil, idempotency.ErrDropped
		}
		return results, err
	}
}

// IntentRecord returns the record of an action that is pending or unknown.
func IntentRecord(action idempotency.Action) (audit.Record, error) {
	var record audit.Record
	if err := json.Unmarshal(action.Intent, &record, lenient); err != nil {
		return audit.Record{}, fmt.Errorf("the intent of %s: %w", action.ID, err)
	}
	record.Outcome, record.Action, record.ActionKey = action.Outcome, action.ID, action.Key
	return record, nil
}
