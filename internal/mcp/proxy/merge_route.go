package proxy

import (
	"context"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// route turns a tools/call on a merged upstream into a request for the member that has the tool.
// noSuchTool is set if the problem is that no member has it.
//
// The call holds no place in the gateway meanwhile. It waits only for members' lists of tools, and
// each of those is a call that takes a place or is refused at once. So requests.max_calls also bounds
// the calls that wait here for a member that hangs.
func (m *merger) route(ctx context.Context, req request) (_ request, noSuchTool bool, _ *call.Problem) {
	if problem := m.revocations.Check(ctx, req.call); problem != nil {
		return req, false, problem
	}
	name := req.message.Params.Text("name")
	member, problem := m.findMember(ctx, req, name)
	if problem != nil {
		return req, problem.Code == call.BadRequest, problem
	}
	req.call.ViaTool = name
	req.message = withParam(req.message, "name", protocol.Quote(name[len(member.Prefix):]))
	if req, problem = m.parser.enterMember(req, member.Upstream); problem != nil {
		return req, false, problem
	}
	req, err := describe(req)
	if err != nil {
		return req, false, httpio.BadRequest(err)
	}
	return req, false, nil
}

// findMember finds the one member that a merged name can belong to. It asks the members only if
// their prefixes and the config leave more than one. Its problem has the code BadRequest only if no
// member has the tool.
func (m *merger) findMember(ctx context.Context, req request, name string) (config.Member, *call.Problem) {
	var prefixed, candidates []config.Member
	for _, member := range req.upstream.MCP.Members {
		own, ok := strings.CutPrefix(name, member.Prefix)
		if !ok || own == "" {
			continue
		}
		prefixed = append(prefixed, member)
		if !excludes(member.Upstream, own) {
			candidates = append(candidates, member)
		}
	}
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) == 0 && len(prefixed) > 0:
		return prefixed[0], nil // which will deny the call
	}
	all := m.askAll(ctx, req, candidates, true)
	if len(membersWith(all, name)) == 0 { // the tool may be newer than the cached names
		all = m.askAll(ctx, req, candidates, false)
	}
	return m.choose(req.upstream, name, all)
}

func (m *merger) choose(merged *config.Upstream, name string, all []memberTools) (none config.Member, _ *call.Problem) {
	var down []config.Member
	for _, t := range all {
		if t.names.err != nil {
			return none, call.CannotAsk("its store", t.names.err)
		}
		if t.names.down {
			down = append(down, t.member)
		}
	}
	switch found := membersWith(all, name); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		problem := call.Refusef(call.Denied, "This call was not sent, because %s", m.reportClash(merged, name, found))
		problem.Next = call.AskHuman
		return none, problem
	case len(down) == 1: // no other member can have the tool
		return down[0], nil
	case len(down) > 1:
		return none, call.Refusef(call.UpstreamUnreachable, "This call was not sent, because %s did not list their tools, "+
			"so the gateway cannot tell which has %s. Wait a moment and send the same call again.", memberNames(down), name)
	default:
		return none, call.Refusef(call.BadRequest, "This call was not sent, because there is no tool named %s. List the tools again.", name)
	}
}
