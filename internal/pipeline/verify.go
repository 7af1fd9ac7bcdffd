package pipeline

import (
	"bytes"
	"context"
	"errors"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/jobs"
)

const (
	firstVerifyWait   = 500 * time.Millisecond
	longestVerifyWait = 5 * time.Minute
)

// Verification is the job of finding out what became of an unknown action.
type Verification struct {
	Key    string `json:"key"`
	Action string `json:"action"`
}

// Verify is the handler of Verifications. When its tries run out, a person is told.
func (p *Pipeline) Verify(ctx context.Context, job Verification, tries int) time.Duration {
	wait := min(firstVerifyWait<<min(tries, 20), longestVerifyWait)
	action, found, err := p.Actions.Find(ctx, job.Key, job.Action)
	switch {
	case err != nil, action.Outcome == call.Pending: // being resent, or not yet stored
		return wait
	case !found, action.Outcome != call.Unknown:
		return jobs.Finished
	}
	if tool := receiptOf(action).Call.tool(p.Config); tool != nil && tool.Verify != nil && !action.Diverted {
		early := p.untilRipe(action, tool.Verify)
		switch {
		case p.verify(ctx, action):
			return jobs.Finished
		case early > 0 && tool.Verify.NotRun != nil:
			return min(wait, early)
		case tries+1 < tool.Verify.Tries:
			return wait
		}
	}
	record, err := IntentRecord(action)
	if err == nil && p.Notifier.Send(ctx, notify.ActionUnknown, "", unknownNotice(record.Call, action.ID)) != nil {
		return wait
	}
	p.Log.Warn("verify could not settle an action, which now needs a person", "action", action.ID)
	return jobs.Finished
}

// untilRipe returns how long it will be until finding no trace of an action proves
// that it did not run.
func (p *Pipeline) untilRipe(action idempotency.Action, verify *config.Verify) time.Duration {
	return action.LastSent.Add(verify.After).Sub(p.Actions.Now())
}

// verify asks the tool about an unknown action, and reports whether that resolved it.
func (p *Pipeline) verify(ctx context.Context, action idempotency.Action) bool {
	kept := receiptOf(action).Call
	tool := kept.tool(p.Config)
	if tool == nil || tool.Verify == nil || action.Diverted || action.Outcome != call.Unknown {
		return false
	}
	// The agent's revocation does not stop it, but that of the upstream or of all does.
	if p.Revocations.Check(ctx, &call.Call{Upstream: kept.Upstream}) != nil {
		return false
	}
	c := kept.call()
	side, err := p.fillSide(&tool.Verify.SideCall, c, tool, kept.Owner, kept.hideBody(expr.For(c)))
	if err != nil {
		p.Log.Warn("verify could not be filled in", "action", action.ID, "error", p.Redactor.Short(err.Error()))
		return false
	}
	ripe := p.untilRipe(action, tool.Verify) <= 0 // as of before the question
	answer, callID := p.sendSide(ctx, errand{kind: call.Verify, side: side, about: action.ID, run: c.Run})
	outcome, err := p.verdictOf(tool, kept, answer, ripe)
	if err != nil {
		p.Log.Warn("verify could not be evaluated", "action", action.ID, "call_id", callID, "error", p.Redactor.Short(err.Error()))
	}
	if outcome == call.Unknown {
		return false
	}
	return p.resolve(ctx, action, outcome, false, p.foundResult(tool.Verify, kept, answer.Response), func(ctx context.Context, with ...store.Write) ([]store.Result, error) {
		if err := p.Audit.Err(); err != nil {
			return nil, err
		}
		return p.Audit.Append(ctx, audit.Record{
			ID: call.NewID("op"), Type: audit.TypeOperator, Time: time.Now().UTC(),
			Operation: &audit.Operation{Operator: "verify", Command: "resolve " + string(outcome), Target: action.ID, Reason: "by the answer to " + callID},
		}, with...)
	}) == nil
}

// foundResult returns what verify.result makes of an answer, or nil.
func (p *Pipeline) foundResult(verify *config.Verify, kept *keptCall, response *call.Response) *call.Response {
	body, err := coding.Decode(response.Body, coding.Of(response.Header), p.Config.Requests.MaxBody)
	if verify.Result == nil || err != nil {
		return nil
	}
	if body, err = verify.Result.Fill(kept.hideBody(expr.For(kept.call()).WithAnswer(response.Status, body))); err != nil {
		return nil // a rollback then says that the result was lost
	}
	return &call.Response{Status: response.Status, Body: body}
}

// verdictOf reads the answer to a verify. Of the tool's refusals, only "there is no
// such thing" speaks of the action, and only to a condition that looks at the status:
// to any other, an error's body could pass for a result.
func (p *Pipeline) verdictOf(tool *config.Tool, kept *keptCall, answer call.Answer, ripe bool) (call.Outcome, error) {
	response := answer.Response
	if answer.Problem != nil || response.Partial {
		return call.Unknown, nil
	}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), p.Config.Requests.MaxBody)
	if err != nil {
		return call.Unknown, err
	}
	status, v := response.Status, kept.hideBody(expr.For(kept.call()).WithAnswer(response.Status, body))
	success := answer.Outcome == call.Done && status/100 == 2 && status != http.StatusAccepted && status != http.StatusPartialContent
	// On MCP a 404 is about the session.
	absent := tool.Upstream.MCP == nil && (status == http.StatusNotFound || status == http.StatusGone)
	holds := func(condition *expr.Condition) (bool, error) {
		switch {
		case condition == nil, !success && (!absent || !condition.Reads("status")):
			return false, nil
		case success && condition.Reads("result") && garbled(response, body):
			return false, errors.New("the answer is empty, a web page or broken JSON")
		default:
			return condition.All(v)
		}
	}
	done, doneErr := holds(tool.Verify.Done)
	notRun, notRunErr := holds(tool.Verify.NotRun)
	switch {
	case done && notRun:
		return call.Unknown, errors.New("both done and not_run hold")
	case done:
		return call.Done, nil
	case notRun && ripe && (doneErr == nil || !success):
		return call.NotRun, nil
	default:
		return call.Unknown, errors.Join(doneErr, notRunErr)
	}
}

// garbled reports whether a body is no result, as a proxy's sign-in page is not. It
// would be read as text, which has a size just as a list has.
func garbled(response *call.Response, body []byte) bool {
	if response.Status == http.StatusNoContent || jsontext.Value(bytes.TrimPrefix(body, []byte("\ufeff"))).IsValid() {
		return false
	}
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return len(body) == 0 || media == "text/html" || media == "application/json" || strings.HasSuffix(media, "+json")
}
