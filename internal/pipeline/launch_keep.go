package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/store"
)

// announce is the last check before a call is sent. It refuses the call if its launch has been fenced, and
// otherwise lets every later launch know of it.
func (l *launch) announce(ctx context.Context, held *holds) *call.Answer {
	if l == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	var err error
	switch {
	case l.isKept() && (held.claim != nil || l.request.Kind != resume.Looks):
		if refused := l.refuseSecondEffect(ctx, held); refused != nil {
			return refused
		}
		l.entry = l.newEntry()
		err = l.store.Announce(ctx, l.entry)
	case held.claim != nil, hasGates(l.access):
		err = l.store.Confirm(ctx)
	}
	if err != nil {
		return launchRefusal(err)
	}
	return nil
}

// isKept reports whether the call's answer may be needed by a later launch.
func (l *launch) isKept() bool { return l.role == roleStep || l.role == roleModel }

func (l *launch) newEntry() *resume.Entry {
	c, rec := l.access.call, l.access.rec
	e := &resume.Entry{Request: l.request, ID: cmp.Or(rec.action, c.ID), Call: c.ID, Action: rec.action, ActionKey: rec.actionKey}
	if c.Effect != call.Read {
		e.Caller = l.actions.ExactCaller(c)
	}
	if l.request.Kind == resume.Guarded {
		e.Shown = l.shown()
	}
	return e
}

func (l *launch) asksModel() bool { return l != nil && l.role == roleModel }

// mostKept returns the size up to which the call's answer is kept, if that is more than requests.max_stored.
// A streamed answer of a model takes some 300 bytes for each token.
func (l *launch) mostKept() int64 {
	if !l.asksModel() {
		return 0
	}
	return l.limits.MaxBody
}

// keep returns the writes that store what has become of the call in its launch. agent ends when the agent leaves.
func (l *launch) keep(agent context.Context, end ending) []store.Write {
	switch {
	case l == nil, l.role == roleOutside:
		return nil
	case l.role == roleSignIn:
		return append(l.store.Pass(), l.noteSignIn(end)...)
	case l.resumed != "" && end.answer.Problem != nil && end.answer.Problem.Code == call.Unavailable: // the agent will try again
		l.giveBack(agent)
		return nil
	case l.owed != nil && end.answer.Replayed:
		return l.store.Deliver(l.owed, resume.Answer{Outcome: call.Done, Response: end.answer.Response})
	case l.resumed != "", l.again && l.like.Keys != "": // a later launch knows such a retry by its key too
		return l.store.Pass()
	}
	answer, kept := l.keptAnswer(end)
	if l.request.Kind == resume.Looks {
		// It takes no position if it has one already, or if it may lack its answer only because its agent left.
		kept = kept && l.live != resume.LiveTooLarge && (answer.Response != nil || agent.Err() == nil)
	}
	answer.OfModel = l.asksModel()
	e := l.entry
	if e == nil && kept {
		e = l.newEntry()
	}
	switch {
	case kept:
		e.Unseen = agent.Err() != nil && end.sent.last.Delivered.IsZero()
		if l.again { // it is no write of its own, so a later launch need not ask for it
			e.ID, e.Name, e.Shown = e.Call, "", nil
			if e.Kind == resume.Guarded {
				e.Kind = resume.Once
			}
		}
		return append(l.store.Keep(e, answer, l.access.admission.config.Runs.MaxKept), l.noteMarks(end)...)
	case e == nil && l.request.Kind.Lasting() && l.access.rec.approvalID != "" && end.held.claim == nil:
		e = l.newEntry()
		e.Approval = l.access.rec.approvalID
		return l.earlier().NoteRequested(e)
	case e == nil:
		return l.store.Pass()
	case e.Kind != resume.Looks && end.answer.Problem != nil && end.answer.Problem.Code == call.Queued:
		return l.store.Leave(e, call.Pending)
	case e.Kind != resume.Looks && (end.outcome == call.Pending || end.outcome == call.Unknown):
		return l.store.Leave(e, end.outcome)
	default:
		return append(l.store.Withdraw(e), l.store.Pass()...)
	}
}

// keptAnswer returns the tool's own answer, before any rule on answers, and whether it takes a position.
func (l *launch) keptAnswer(end ending) (_ resume.Answer, kept bool) {
	last := end.sent.last
	if l.access.tool.ResumeLive && !l.request.Kind.Lasting() {
		return resume.Answer{}, false
	}
	if end.answer.Replayed && end.sent.count == 0 {
		return resume.Answer{Outcome: end.outcome, Response: end.answer.Response, Repeat: end.answer.Repeat}, end.outcome != call.Pending
	}
	answer, response := resume.Answer{Outcome: end.outcome}, last.Response
	// A done write keeps its position even without its answer, so that it is not sent again.
	isDoneWrite := end.sent.count > 0 && end.outcome == call.Done && l.request.Kind != resume.Looks
	if end.sent.count == 0 || response == nil || last.Err != nil || last.Faulty || last.Accepted || end.outcome != last.Outcome {
		return answer, isDoneWrite
	}
	if !response.Partial && int64(len(response.Body)) <= max(l.limits.MaxStored, l.mostKept()) {
		answer.Response = response
	}
	switch status := response.Status; {
	case l.request.Kind == resume.Looks && isEmptyStream(response):
		return answer, false
	case end.outcome == call.Done: // without its position, the next equal call's answer would be given in its place
		return answer, true
	case answer.Response == nil, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return answer, false
	case l.access.tool.Upstream.MCP != nil:
		return answer, end.outcome == call.Failed && isToolsRefusal(response)
	default:
		return answer, end.outcome == call.Failed || end.outcome == call.NotRun && status/100 == 3
	}
}

// isToolsRefusal reports whether an MCP server's refusal is about the call, and not about its session or its credential.
func isToolsRefusal(response *call.Response) bool {
	var failure struct {
		Code int `json:"code"`
	}
	return response.Status == http.StatusOK || json.Unmarshal(response.Body, &failure, lenient) == nil && failure.Code == protocol.InvalidParams
}

// isEmptyStream reports whether an answer is a stream with no event. That is all that the pipeline sees of the
// GET which begins a session of MCP 2024-11-05 with another host, and each launch needs a session of its own.
func isEmptyStream(response *call.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") &&
		coding.Of(response.Header) == nil && !bytes.Contains(response.Body, []byte("data"))
}

// noteSignIn returns the writes that make the tokens in the call's answer stand for the call.
func (l *launch) noteSignIn(end ending) []store.Write {
	response := end.answer.Response
	if response == nil || end.outcome != call.Done {
		return nil
	}
	body, _ := decoded(response, maxDecoded) // a part of it holds no token
	return l.store.NoteSignIn(l.caller, resume.TokensGiven(response.Header, body), cmp.Or(l.refreshes, l.request.Content))
}
