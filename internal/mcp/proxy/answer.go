package proxy

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// The gateway's own names in a result's _meta.
const (
	metaProblem  = "toolgw/problem"
	metaReplayed = "toolgw/replayed"
	metaFallback = "toolgw/fallback"
	metaOutcome  = "toolgw/outcome"
)

// refusedCode is the JSON-RPC error of a request that the gateway refuses. It lies
// outside the range that JSON-RPC and MCP reserve.
const refusedCode = -31000

// attemptReply is what one attempt got from the server.
type attemptReply struct {
	exchange *exchange
	reply    *reply
}

// Give implements call.Reply.
func (r attemptReply) Give(a call.Answer) { r.exchange.answer(a, r.reply) }

// answer gives the agent its answer. r is nil unless an attempt of this call got it.
func (x *exchange) answer(a call.Answer, r *reply) {
	x.out.stopKeepAlive()
	if a = x.fit(a); a.Problem != nil {
		x.refuse(a)
		return
	}
	if r == nil {
		r = localReply(http.StatusOK, protocol.Success(x.message.ID, x.storedResult(a).JSON()))
	} else if r.response == nil && (x.batch || x.out.streaming()) && x.message != nil && x.message.IsRequest() {
		r = localReply(r.status, protocol.Failure(x.message.ID, protocol.InternalError, "The server answered "+http.StatusText(r.status)+".", nil))
	}
	if result := r.result(); result != nil {
		if marked, changed := x.mark(result, a); changed {
			r.response = r.response.With("result", marked.JSON())
		}
	}
	r.header = x.agentHeader(r.header)
	if !x.batch {
		httpio.Mark(r.header, x.call, a)
	}
	x.out.respond(r)
}

// agentHeader returns a server's headers as the agent gets them.
func (x *exchange) agentHeader(from http.Header) http.Header {
	h := from.Clone()
	h.Del("Location")
	if id := h.Get(protocol.SessionHeader); id != "" {
		h.Set(protocol.SessionHeader, x.sign(session{id: id, detached: x.session.detached}))
	}
	return h
}

// storedResult returns the result of a replay, or of a stale or static fallback.
func (x *exchange) storedResult(a call.Answer) protocol.Object {
	body := a.Response.Body
	if a.Fallback == call.FallbackStatic {
		body = AsResult(body, a.Response.Status >= http.StatusBadRequest)
	}
	result, _ := protocol.ParseObject(body)
	return result
}

// mark says in a result how it came about. A model sees no _meta, so what it must
// know is also said in a last block of text.
func (x *exchange) mark(result protocol.Object, a call.Answer) (_ protocol.Object, changed bool) {
	original, note := len(result), ""
	if a.Replayed {
		result, changed = result.WithMeta(metaReplayed, jsontext.Value("true")), true
	}
	if a.Fallback != "" {
		result, changed = result.WithMeta(metaFallback, protocol.Quote(string(a.Fallback))), true
	}
	switch {
	case a.Fallback == call.FallbackStale:
		note = "The tool is failing. This is its last good answer, from " + a.Response.Header.Get("Age") + " seconds ago."
	case a.Fallback == call.FallbackStatic:
		note = "The tool is failing. This is a fixed stand-in, not its answer."
	case a.Outcome == call.Unknown:
		result, changed = result.WithMeta(metaOutcome, protocol.Quote(string(a.Outcome))), true
		note = "Despite this error, the action may have happened. Check the tool's state before you do anything else."
	}
	if note != "" && x.is(protocol.CallTool) {
		result = result.With("content", protocol.List(append(result.List("content"), textBlock(note))...))
	}
	if changed || x.session.detached {
		result = x.complete(result)
	}
	return result, changed || len(result) != original
}

// complete adds what a stateless client requires of every result.
func (x *exchange) complete(result protocol.Object) protocol.Object {
	if x.stateless() && result.Get("resultType") == nil {
		return result.With("resultType", protocol.Quote("complete"))
	}
	return result
}

func textBlock(text string) jsontext.Value {
	return protocol.Object{{Name: "type", Value: protocol.Quote("text")}, {Name: "text", Value: protocol.Quote(text)}}.JSON()
}

func textResult(text string) protocol.Object {
	return protocol.Object{{Name: "content", Value: protocol.List(textBlock(text))}}
}

// refuse gives a problem in the form that reaches whoever can act on it. Clients
// drop the bodies of HTTP errors, so a status is used only where the client itself
// has to react.
func (x *exchange) refuse(a call.Answer) {
	p := notice(a)
	if p.Code == call.Unavailable && !x.wasRead && x.read() == nil {
		if !x.batch && x.messages != nil {
			x.message = x.messages[0]
		}
		x.messages, x.batch = nil, false // one refusal speaks for a whole batch
	}
	if p.Status == http.StatusUnauthorized && !x.out.posting.isAccepted() && !x.out.streaming() && x.out.held == nil {
		x.messages, x.out.batch = nil, false
		x.w.Header().Set("WWW-Authenticate", x.challenge())
		httpio.Refuse(x.w, x.r, x.call, p)
		return
	}
	body, _ := json.Marshal(httpio.NewProblemBody(x.call.ID, p), httpio.Lenient) // strings and numbers only
	m, data := x.message, protocol.Object{{Name: metaProblem, Value: body}}.JSON()
	r := localReply(http.StatusOK, nil)
	switch {
	case m == nil && x.out.streaming():
		x.out.broken = true
	case m != nil && !m.IsRequest() && x.batch:
	case m == nil || !m.IsRequest():
		r = localReply(p.Status, protocol.Failure(x.brokenID, cmp.Or(x.code, protocol.InvalidRequest), p.Detail, data))
	case p.Code == call.NotFound, m.Method == protocol.Initialize, m.Method == protocol.Discover:
		r = localReply(p.Status, protocol.Failure(m.ID, refusedCode, p.Detail, data))
	case m.Method != protocol.CallTool || x.code != 0:
		r = localReply(http.StatusOK, protocol.Failure(m.ID, cmp.Or(x.code, refusedCode), p.Detail, data))
	default:
		result := withEarlier(p.Detail, a.Response).With("isError", jsontext.Value("true")).WithMeta(metaProblem, body)
		r = localReply(http.StatusOK, protocol.Success(m.ID, x.complete(result).JSON()))
	}
	r.header.Set(httpio.OutcomeHeader, string(p.Outcome))
	if x.code = 0; m == nil && !x.out.streaming() {
		defer httpio.SkipBody(x.w, x.r)()
	}
	x.out.respond(r)
}

// notice completes a problem about an earlier action with that action's result and
// the way to repeat it. That is all in the first block, since some clients read no other.
func notice(a call.Answer) *call.Problem {
	p := *a.Problem
	if a.Response != nil {
		p.Detail += " " + earlierResult(a.Response.Body)
	}
	if a.Repeat != "" {
		p.Detail += "\nOnly if you mean to do it a second time, call the tool again with the same arguments plus " +
			repeatArgument + `="` + a.Repeat + `".`
	}
	return &p
}
