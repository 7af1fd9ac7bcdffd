package proxy

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// These are the names under which the gateway adds to a result's _meta.
const (
	metaProblem   = "toolgw/problem"
	metaReplayed  = "toolgw/replayed"
	metaRecovered = "toolgw/recovered"
	metaFallback  = "toolgw/fallback"
	metaOutcome   = "toolgw/outcome"
)

// refusedCode is the JSON-RPC error of a request that the gateway refuses. It lies outside the
// range that JSON-RPC and MCP reserve.
const refusedCode = -31000

// responder gives the pipeline's answer to the agent. Each attempt has its own, which is the
// call.Reply of its result.
type responder struct {
	in   *inbound
	out  *outbound
	keys *keyring.Keyring
	req  request
	// reply is what the attempt got. It is nil for a refusal, and for an answer from the store or the config.
	reply *client.Reply
	// errorCode is set if a refusal must be a JSON-RPC error with that code, and not a tool's result.
	errorCode int
}

// result returns the result of an attempt that got a reply. If the pipeline picks that result, the
// agent is given the reply, with the id, the headers and the event that the pipeline does not keep.
func (r *responder) result(reply *client.Reply) call.Result {
	result := classify(r.req, reply)
	r.reply = reply
	result.Reply = r
	return result
}

// Give implements call.Reply.
func (r *responder) Give(a call.Answer) {
	r.out.stopKeepAlive()
	a = checkEarlier(r.req, a)
	if a.Problem != nil {
		r.refuse(a)
		return
	}
	reply := r.reply
	if reply == nil || a.Replayed {
		reply = storedReply(r.req, a)
	} else if reply.Response == nil && r.req.needsResponse() && (r.req.inBatch || r.out.streaming()) {
		reply = client.NewReply(reply.Status, reply.StatusError(r.req.message.ID))
	}
	markReply(r.req, reply, a)
	reply.Header = agentHeader(r.keys, &r.req, reply.Header)
	if !r.req.inBatch {
		httpio.Mark(reply.Header, r.req.call, a)
	}
	r.out.respond(reply)
}

// refuse gives the agent a problem.
func (r *responder) refuse(a call.Answer) {
	p, req := notice(a), r.req
	// If the gateway was unable to check the credential, the body has not been read. It is read now,
	// so that the refusal can be a JSON-RPC response with the request's id.
	if p.Code == call.Unavailable && !r.in.wasRead && r.in.read() == nil {
		if b := r.in.body; !b.batch && b.messages != nil {
			req.message = b.messages[0]
		}
		r.in.skipRest()
	}
	if p.Status == http.StatusUnauthorized && r.out.uncommitted() {
		r.in.skipRest()
		r.out.batch = false
		r.in.w.Header().Set("WWW-Authenticate", challenge(r.in.r))
		httpio.Refuse(r.in.w, r.in.r, req.call, p)
		return
	}
	reply := client.NewReply(http.StatusOK, nil)
	switch {
	case req.message == nil && r.out.streaming():
		r.out.broken = true
	case req.message != nil && !req.needsResponse() && req.inBatch: // a batch's answer has no place for it
	default:
		reply = refusal(req, p, a.Response, r.in.body.id, cmp.Or(r.errorCode, r.in.body.errorCode))
	}
	reply.Header.Set(httpio.OutcomeHeader, string(p.Outcome))
	if req.message == nil && !r.out.streaming() {
		defer httpio.SkipBody(r.in.w, r.in.r)()
	}
	r.out.respond(reply)
}

// refusal puts a problem in the form that reaches whoever can act on it. Clients drop the bodies of
// HTTP errors, so an error status is used only where the client itself has to react, and a refused
// tools/call is a result with isError, which the model reads. The exception is a call that asks for a
// task, since its client takes any result for a task.
//
// earlier is the result of the action that the problem is about, or nil. bodyID is the id to answer
// with if the request has no message. errorCode may be zero.
func refusal(req request, p *call.Problem, earlier *call.Response, bodyID jsontext.Value, errorCode int) *client.Reply {
	body, _ := json.Marshal(httpio.NewProblemBody(req.call.ID, p), httpio.Lenient) // strings and numbers cannot fail
	m, data := req.message, protocol.Object{{Name: metaProblem, Value: body}}.JSON()
	if quiet := quietRefusal(req, p); quiet != nil {
		return quiet
	}
	switch {
	case !req.needsResponse():
		return client.NewReply(p.Status, protocol.Failure(bodyID, cmp.Or(errorCode, protocol.InvalidRequest), p.Detail, data))
	case p.Code == call.NotFound, req.isHandshake():
		return client.NewReply(p.Status, protocol.Failure(m.ID, refusedCode, p.Detail, data))
	case m.Method != protocol.CallTool || errorCode != 0 || asksForTask(m):
		return client.NewReply(http.StatusOK, protocol.Failure(m.ID, cmp.Or(errorCode, refusedCode), p.Detail, data))
	default:
		result := withEarlier(p.Detail, earlier).With("isError", jsontext.Value("true")).WithMeta(metaProblem, body)
		return client.NewReply(http.StatusOK, protocol.Success(m.ID, req.complete(result).JSON()))
	}
}

// agentHeader returns a server's headers as the agent gets them, with the session id signed.
func agentHeader(keys *keyring.Keyring, req *request, from http.Header) http.Header {
	h := from.Clone()
	if !req.upstream.IsOther() { // another host's redirect leads back through the forward proxy
		h.Del("Location")
	}
	httpio.PointCookiesAtGateway(h, req.from, func(string) string { return cmp.Or(httpio.Prefix(req.from)+req.upstream.Mount, "/") })
	if id := h.Get(protocol.SessionHeader); id != "" {
		h.Set(protocol.SessionHeader, sessionIDsFor(keys, *req).sign(session{id: id, detached: req.session.detached}))
	}
	return h
}

// storedReply returns a replay, or a stale or static fallback, with the request's id.
func storedReply(req request, a call.Answer) *client.Reply {
	result := storedResult(req, a)
	if a.Response.Header.Get(errorHeader) != "" {
		return client.NewReply(a.Response.Status, protocol.Failure(req.message.ID, 0, "", nil).With("error", result.JSON()))
	}
	return client.NewReply(http.StatusOK, protocol.Success(req.message.ID, result.JSON()))
}

// storedResult returns the result of a replay, or of a stale or static fallback.
func storedResult(req request, a call.Answer) protocol.Object {
	body := a.Response.Body
	if state := a.Response.Header.Get(taskHeader); state != "" && asksForTask(req.message) {
		return protocol.Object{{Name: "task", Value: jsontext.Value(state)}}
	}
	if a.Fallback == call.FallbackStatic {
		body = protocol.AsResult(body, a.Response.Status >= http.StatusBadRequest)
	}
	result, _ := protocol.ParseObject(body)
	return result
}

// markReply adds to a reply's result what the agent must know of it. The usual reply, which is the
// server's fresh answer in the agent's own session, needs nothing and is not even parsed.
func markReply(req request, reply *client.Reply, a call.Answer) {
	needsMark := a.Replayed || a.Fallback != "" || a.Outcome == call.Unknown
	if !needsMark && !req.session.detached {
		return
	}
	result := reply.Result()
	if result == nil {
		return
	}
	if marked := req.complete(mark(req, result, a)); needsMark || len(marked) != len(result) {
		reply.Response = reply.Response.With("result", marked.JSON())
	}
}

// mark says in a result's _meta whether it is a replay, a fallback or of unknown outcome. A model
// sees no _meta, so what it must know is also said in a last block of text.
func mark(req request, result protocol.Object, a call.Answer) protocol.Object {
	if a.Replayed {
		result = result.WithMeta(metaReplayed, jsontext.Value("true"))
	}
	if a.Recovered() {
		result = result.WithMeta(metaRecovered, jsontext.Value("true"))
	}
	if a.Fallback != "" {
		result = result.WithMeta(metaFallback, protocol.Quote(string(a.Fallback)))
	}
	var note string
	switch {
	case a.Fallback == call.FallbackStale:
		note = "The tool is failing. This is its last good answer, from " + a.Response.Header.Get("Age") + " seconds ago."
	case a.Fallback == call.FallbackStatic:
		note = "The tool is failing. This is a fixed stand-in, not its answer."
	case a.Outcome == call.Unknown:
		result = result.WithMeta(metaOutcome, protocol.Quote(string(a.Outcome)))
		note = "Despite this error, the action may have happened. Check the tool's state before you do anything else."
	}
	if note == "" || !req.is(protocol.CallTool) {
		return result
	}
	return result.With("content", protocol.List(append(result.List("content"), protocol.TextBlock(note))...))
}
