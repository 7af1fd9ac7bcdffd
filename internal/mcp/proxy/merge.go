package proxy

import (
	"context"
	"net/http"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A merged upstream has no server. The gateway answers for it, and makes each
// tools/call a call of the member that has the tool, so that one pipeline run
// applies the member's settings and finds the member's actions.

// answerMerged answers a request for a merged upstream. A tools/call is a member's
// by now.
func (x *exchange) answerMerged(ctx context.Context) *reply {
	switch x.message.Method {
	case protocol.Initialize, protocol.Discover:
		return x.detach(ctx)
	case protocol.ListTools:
		return x.listMerged(ctx)
	}
	r := localReply(http.StatusOK, protocol.Failure(x.message.ID, protocol.MethodNotFound, "This server offers only tools.", nil))
	if x.stateless() {
		r.status = http.StatusNotFound
	}
	return r
}

// describeMerged describes a message for a merged upstream.
func (x *exchange) describeMerged(c *call.Call) *call.Problem {
	x.session.detached = true
	if !x.is(protocol.CallTool) {
		return nil
	}
	if problem := x.Revocations.Check(x.ctx, c); problem != nil {
		return problem
	}
	x.out.keepAlive()
	name := x.message.Params.Text("name")
	member, problem := x.route(name)
	if problem != nil {
		return problem
	}
	c.ViaTool = name
	x.message = x.message.With("params", x.message.Params.With("name", protocol.Quote(name[len(member.Prefix):])).JSON())
	if problem := x.enter(member.Upstream, c); problem != nil {
		return problem
	}
	if err := x.describeMessage(c); err != nil {
		return httpio.BadRequest(err)
	}
	return nil
}

// enter turns the exchange from the merged upstream to one of its members.
func (x *exchange) enter(member *config.Upstream, c *call.Call) *call.Problem {
	c.Via, c.Upstream = x.upstream.Name, member.Name
	in := *x.inbound // the other messages of a batch share it
	in.upstream = member
	x.inbound = &in
	if problem := httpio.Admit(x.r, c, x.Config, member); problem != nil {
		return problem
	}
	splitHeader(c.Header)
	dropCredentials(c.Header)
	x.owner = x.Actions.Caller(c)
	return nil
}

// dropCredentials removes an agent's own credentials from a request for a server
// that the agent did not choose. They may have been meant for another.
func dropCredentials(h http.Header) {
	for name := range h {
		if plain := strings.ToLower(strings.ReplaceAll(name, "-", "")); name == "Authorization" || name == "Cookie" || strings.HasSuffix(plain, "apikey") {
			delete(h, name)
		}
	}
}
