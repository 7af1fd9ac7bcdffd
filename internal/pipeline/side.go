package pipeline

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// self is the caller of verify, undo and undo.before. No credential can name its issuer.
var self = call.Caller{Issuer: "toolgw:self", Agent: "toolgw", Self: true}

// sideCall is a call that the gateway makes itself, and the reason for it.
type sideCall struct {
	kind    call.SideKind
	request *call.Side
	// about is the id of the call or action that it concerns, and run is that one's run.
	about, run string
	// as is the call whose credentials it is sent with. With nil, it is sent as the gateway.
	as   *call.Call
	lock string
	// forDelivery is set for a read that is made on each try at a delivery. Like such a try, it is not recorded if its tool is away.
	forDelivery bool
}

// sideResult is what came of a side call.
type sideResult struct {
	callID string
	answer call.Answer
}

// SendUndo sends the undo of an action in a run, at most once.
func (p *Pipeline) SendUndo(ctx context.Context, undo journal.Undo, action, run string) (_ call.Answer, callID string) {
	result := p.sendSide(ctx, sideCall{kind: call.Undo, request: undo.Call, about: action, run: run, lock: undo.Lock})
	return result.answer, result.callID
}

// sendSide sends a side call by the same steps as an agent's call, apart from authorization. It takes
// no place among the calls, so that a full gateway can still roll a run back. Its number is bounded
// by whatever makes it: a call, a rollback or a worker.
func (p *Pipeline) sendSide(ctx context.Context, side sideCall) sideResult {
	c := side.newCall()
	ctx, leave := enterRoom(ctx, p, c)
	defer leave()
	tool := p.Config.ForSide(side.request)
	if tool == nil {
		gone := call.Refusef(call.NotFound, "The config no longer has the upstream %s.", c.Upstream)
		return sideResult{c.ID, p.finisher().finish(ctx, p.newSideRecorder(c, &side, nil), refusal(gone))}
	}
	if side.kind == call.Before {
		tool.RedactArgsInResult()
	}
	problem := side.prepare(ctx, c, p.Config, p.Revocations)
	rec := p.newSideRecorder(c, &side, tool)
	if problem != nil {
		return sideResult{c.ID, p.finisher().finish(ctx, rec, refusal(problem))}
	}
	target := p.SideTarget(p, c, tool, side.request.Owner)
	rec.trace.message, _ = target.(Traced)
	allowed := &access{call: c, tool: tool, rec: rec, room: limit.RoomIn(ctx), observer: &rec.observer}
	return sideResult{c.ID, p.carryOut(ctx, allowed, rec, nil, target)}
}

// prepare gives a side call the credentials that the config has for it, unless it must not be sent.
func (side sideCall) prepare(ctx context.Context, c *call.Call, cfg *config.Config, revocations *authz.Revocations) *call.Problem {
	credentials, err := cfg.SideCredentials(side.kind, side.request)
	if err != nil {
		return call.Refusef(call.NotFound, "This call was not sent, because %v.", err)
	}
	maps.Copy(c.Header, credentials)
	if side.kind == call.Undo { // an operator has asked for it, so no revocation stops it
		return refuseMask(c) // it may have been filled in from a masked answer
	}
	return revocations.Check(ctx, &call.Call{Upstream: c.Upstream})
}

// newCall returns the side call as a call. An undo is a write whose idempotency key is the action
// that it takes back. The other kinds are reads.
func (side sideCall) newCall() *call.Call {
	r := side.request
	c := &call.Call{
		ID: call.NewID("call"), Time: time.Now(), Caller: self, For: r.For, Run: side.run, Upstream: r.Upstream, Tool: r.Tool, Effect: call.Read,
		Method: r.Method, Path: r.Path, Query: r.Query, Header: http.Header{}, Body: call.JSONBody(r.Body), Lock: side.lock,
	}
	if side.as != nil {
		c.Caller, c.Traits, c.Credential = side.as.Caller, side.as.Traits, side.as.Credential
	}
	if side.as != nil && r.From == "" { // what the agent forwards is meant for its tool's upstream alone
		c.Header, c.Cookies = forWatching(side.as.Header), side.as.Cookies
	}
	maps.Copy(c.Header, r.Header)
	c.Header.Set("Accept", "application/json, */*;q=0.5")
	if r.Body != nil {
		c.Header.Set("Content-Type", "application/json")
	}
	if side.kind == call.Undo {
		c.Effect, c.Key = call.Write, side.about
	} else {
		c.Header.Set("Cache-Control", "no-cache") // a cached answer may be older than the action
	}
	maps.Copy(c.Header, r.Added)
	return c
}

// forWatching returns the agent's headers without those that describe the agent's own request.
func forWatching(h http.Header) http.Header {
	kept := http.Header{}
	for name, values := range h {
		if !strings.HasPrefix(name, "Content-") && !strings.HasPrefix(name, "If-") && !strings.HasPrefix(name, "Accept") &&
			!strings.HasSuffix(name, "Idempotency-Key") && name != "Range" {
			kept[name] = values
		}
	}
	return kept
}

// Explain says in a few words why a side call did not succeed.
func Explain(answer call.Answer) string {
	if answer.Problem != nil {
		return fmt.Sprintf("%s (%s)", strings.ToLower(answer.Problem.Title()), answer.Problem.Code)
	}
	if status := answer.Response.Status; status != http.StatusOK {
		return fmt.Sprintf("the tool answered %d %s", status, http.StatusText(status))
	}
	if answer.Outcome == call.NotRun {
		return "the tool asked for more input"
	}
	return "the tool answered with an error"
}
