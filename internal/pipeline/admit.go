package pipeline

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// receive authenticates the caller, has the target read the request into c, and takes one of the
// gateway's places for running calls, such as those of requests.max_calls.
func (p *Pipeline) receive(ctx context.Context, c *call.Call, target Target) (Parsed, *call.Problem) {
	if problem := p.Identify(ctx, c); problem != nil {
		return Parsed{}, problem
	}
	room, placeFirst := limit.RoomIn(ctx), target.Destination() != nil
	if placeFirst {
		if problem := room.Enter(limit.Calls); problem != nil {
			return Parsed{}, problem
		}
	}
	parsed, problem := target.Parse(c)
	if problem == nil && !placeFirst {
		problem = room.Enter(parsed.Class)
	}
	if problem != nil {
		return parsed, problem
	}
	if problem := room.HoldParsed(parsedSize(c, parsed.Tool)); problem != nil {
		return parsed, problem
	}
	return parsed, parsed.Tool.NameRun(c)
}

// admit decides whether a call that has been read may go ahead.
func (p *Pipeline) admit(ctx context.Context, parsed Parsed, rec *recorder) (*access, *call.Problem) {
	c, tool := rec.call, parsed.Tool
	if problem := p.auditor().letIn(ctx, rec); problem != nil {
		return nil, problem
	}
	a := &access{
		call: c, tool: rec.delivery.settings(tool), rec: rec, room: limit.RoomIn(ctx), observer: &rec.observer, resultMayComeLater: parsed.ResultMayComeLater,
		revocations: p.Revocations, latest: p.Latest, halter: halter{p.Revocations, p.Audit, p.Notifier, p.Log},
	}
	if problem := p.authorizer().admitContact(ctx, a, parsed); problem != nil {
		return nil, problem
	}
	if parsed.HeedsBreaker {
		a.breakerOpen = p.Breakers.PeekUpstream(tool.Upstream)
	}
	if parsed.Resolver != nil {
		if !a.observer.on {
			a.breakerOpen = p.Breakers.Peek(tool.Breaker)
		}
		if problem := p.askUpstream(ctx, c, parsed, a.breakerOpen); waitsForTool(tool, problem) {
			a.breakerOpen = problem
		} else if problem != nil {
			return nil, problem
		}
	}
	a.noteWait((parsed.Resolver != nil || parsed.Queued) && p.Latest().Config != p.Config)

	if tool.ArgsSchema != nil { // the config's defaults come last, and so outrank the server's
		c.Defaults = slices.Concat(c.Defaults, tool.ArgsSchema.Defaults())
	}
	admitted, problem := p.authorizer().authorize(ctx, c, tool, a.observer, a.freshSteps(p.Config))
	if problem != nil {
		return nil, a.halter.obey(ctx, rec, admitted.verdict, problem)
	}
	c.Guess = string(guessAt(c, tool))
	if problem := a.observer.enforce(refuseMask(c)); problem != nil {
		return nil, problem
	}
	a.admission, a.need = admitted, approvalNeeded(p.Actions, c, admitted, a.observer)
	return a, nil
}

// askUpstream has the target ask the upstream about the call. If the upstream's failure ends the call
// here, it counts against the breaker. Otherwise it does not, because the call is still sent, and
// would be counted twice.
func (p *Pipeline) askUpstream(ctx context.Context, c *call.Call, parsed Parsed, breakerOpen *call.Problem) *call.Problem {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var revoked *call.Problem
	stop := limit.RoomIn(ctx).OnRevoked(func(problem *call.Problem) { revoked = problem; cancel() })
	asked, problem := parsed.Resolver.Resolve(ctx, c, breakerOpen)
	stop()
	if revoked != nil {
		return revoked
	}
	if problem == nil || !asked.Faulty {
		return problem
	}
	if report, refused := allow(p.Breakers, p.Actions, c, parsed.Tool); refused == nil {
		report(asked)
	}
	return problem
}

// approvalNeeded returns the reason why a call has to wait for an operator, or nil. Either the
// policy asks for that, or the call repeats an action on a tool with repeat: approval.
func approvalNeeded(actions *idempotency.Actions, c *call.Call, admitted admission, o *observer) *authz.Need {
	need, tool := admitted.verdict.Approval, admitted.tool
	if need == nil && tool.Dedupe.Repeat == config.RepeatApproval && c.Repeat != "" && actions.Repeats(c, tool) {
		rule := c.Upstream + "." + c.Tool + ".dedupe.repeat"
		need = &authz.Need{Rule: rule, Message: "It repeats an action that was already done.", All: []config.Need{{Rule: rule, Count: 1}}}
	}
	if need == nil || o.enforce(&call.Problem{Code: call.ApprovalPending, Rule: need.Rule}) == nil {
		return nil
	}
	return need
}
