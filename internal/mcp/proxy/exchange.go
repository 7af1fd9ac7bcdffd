package proxy

import (
	"context"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

const metaTraceparent = "traceparent"

// exchange is the pipeline.Target for one message from an agent. It calls the steps in order, and
// keeps the request from one of the pipeline's calls to the next.
type exchange struct {
	steps *steps
	in    *inbound
	out   *outbound
	// index is the message's position in its batch.
	index int
	wait  *agentWait

	// Parse sets these, as far as it gets.
	req request
	// name is the request's name among the cancellations, or empty.
	name string
	// errorCode is set if a refusal must be a JSON-RPC error with that code, and not a tool's result.
	errorCode int
}

var _ pipeline.Traced = (*exchange)(nil)

// newExchange returns the exchange of one of in's messages. ctx ends when the agent hangs up.
func newExchange(ctx context.Context, steps *steps, in *inbound, out *outbound, index int) *exchange {
	return &exchange{steps: steps, in: in, out: out, index: index, wait: newAgentWait(ctx)}
}

// run takes the message through the pipeline, and answers it.
func (x *exchange) run(c *call.Call) {
	x.req.call = c
	defer func() { x.steps.cancellations.untrack(x.name, x.wait) }()
	answer := x.steps.pipeline.Do(x.wait.ctx, c, x)
	if answer.OnLoss != nil && x.name != "" {
		x.steps.cancellations.noteAnswered(x.name, x.wait, answer.OnLoss)
	}
	if answer.Reply != nil {
		answer.Reply.Give(answer)
		return
	}
	x.responder().Give(answer)
}

// responder returns a new responder for the request as it is now.
func (x *exchange) responder() *responder {
	return &responder{in: x.in, out: x.out, keys: x.steps.keys, req: x.req, errorCode: x.errorCode}
}

// Destination implements pipeline.Target. It returns nil, because only the body says whether a
// message is a call, or a response that a running call is waiting for.
func (x *exchange) Destination() *config.Upstream { return nil }

// Parse implements pipeline.Target.
func (x *exchange) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	parsed, problem := x.parse(c)
	parsed.Queued = x.index > 0
	return parsed, problem
}

func (x *exchange) parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	if problem := x.read(c); problem != nil {
		return categorize(x.req), problem
	}
	x.name = x.steps.cancellations.track(x.req, x.wait)
	if !x.req.is(protocol.CallTool) {
		return x.parsed(), nil
	}
	x.out.keepAlive()
	if x.req.upstream.Merged() {
		x.req.message = withoutTasks(x.req.message)
		if problem := x.route(); problem != nil {
			return categorize(x.req), problem
		}
	}
	parsed := x.parsed()
	if acceptsTask(x.req.message) {
		x.req = x.steps.parser.restrictTasks(x.req)
		parsed.ResultMayComeLater = acceptsTask(x.req.message)
	}
	return parsed, nil
}

// parsed describes a request that has been read without a problem.
func (x *exchange) parsed() pipeline.Parsed {
	parsed := categorize(x.req)
	if namesTask(&x.req) || x.needsCatalog() {
		parsed.Resolver = x
	}
	return parsed
}

func (x *exchange) needsCatalog() bool {
	return x.req.is(protocol.CallTool) && needsCatalog(x.req.tool)
}

// read sets x.req. After a problem, x.req holds what was read so far, which decides the refusal's form.
func (x *exchange) read(c *call.Call) *call.Problem {
	req, problem := x.steps.parser.admit(x.in, c)
	if problem != nil {
		return problem
	}
	x.req = req
	x.out.batch = req.inBatch && x.out.ssePost == nil
	if x.out.ssePost != nil {
		if req, problem = x.steps.sse.join(req, x.in.body, x.out.ssePost, x.wait); problem != nil {
			return problem
		}
	}
	if x.index > 0 { // the first message has waited as its body was read
		if problem := limit.RoomIn(x.wait.ctx).AwaitParsing(x.wait.ctx, x.in.body.messages[x.index].Raw); problem != nil {
			return problem
		}
	}
	if x.in.body.messages != nil {
		var err error
		if req, err = x.steps.parser.readMessage(req, x.in.body.messages[x.index]); err != nil {
			x.req, x.errorCode = req, protocol.InvalidParams
			return httpio.BadRequest(err)
		}
	}
	x.req, problem = x.steps.parser.readSession(req)
	return problem
}

// route makes a tools/call on a merged upstream a call of the member that has the tool.
func (x *exchange) route() (problem *call.Problem) {
	var noSuchTool bool
	x.req, noSuchTool, problem = x.steps.merger.route(x.wait.ctx, x.req)
	if noSuchTool {
		x.errorCode = protocol.InvalidParams
	}
	return problem
}

// Resolve implements pipeline.Resolver.
func (x *exchange) Resolve(ctx context.Context, _ *call.Call, breaker *call.Problem) (asked call.Result, problem *call.Problem) {
	if namesTask(&x.req) {
		x.req.task, problem = x.steps.tasks.check(ctx, &x.req)
	}
	if x.req.task != nil {
		x.req.call.ResultOf = x.req.task.Tool
	}
	if problem != nil && problem.Code == call.Denied {
		x.errorCode = protocol.InvalidParams
	}
	if problem != nil || !x.needsCatalog() {
		return asked, problem
	}
	return x.steps.resolver.resolve(ctx, x.req, breaker)
}

// Send implements pipeline.Sender.
func (x *exchange) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	x.out.stopKeepAlive()
	reply := x.awaitWrites(ctx, &attempt)
	if reply == nil {
		reply = x.answerLocally(ctx)
	}
	if reply == nil {
		x.req.message = x.steps.tasks.prepare(ctx, &x.req)
		result, down := x.steps.forwarder.forward(ctx, x.responder(), x.wait, attempt)
		if !down {
			return result
		}
		reply = x.detach(ctx)
	}
	return x.responder().result(reply)
}

// awaitWrites holds back the DELETE of a session until the session's writes are over, and then gives
// the attempt a new deadline. It returns a reply only if the DELETE is left to the background.
func (x *exchange) awaitWrites(ctx context.Context, attempt *pipeline.Attempt) *client.Reply {
	if x.req.from.Method != http.MethodDelete || x.req.session.name == "" {
		return nil
	}
	if x.steps.closer.postpone(ctx, x.req, *attempt) {
		return client.NewReply(http.StatusNoContent, nil)
	}
	attempt.Deadline = time.Now().Add(x.req.tool.Timeout)
	return nil
}

// answerLocally returns the reply to a message that no server is to get, or nil.
func (x *exchange) answerLocally(ctx context.Context) *client.Reply {
	req := x.req
	switch {
	case req.is(protocol.Cancelled) && x.steps.cancellations.obey(ctx, req):
		return client.NewReply(http.StatusAccepted, nil)
	case mayDetach(req) && req.sse == nil && x.steps.breakerOpen(req.upstream) != nil:
		return x.detach(ctx)
	case !req.session.detached:
		return nil
	case req.from.Method == http.MethodDelete:
		x.steps.closer.closeLinks(ctx, req)
		return client.NewReply(http.StatusNoContent, nil)
	case req.upstream.Merged() && req.isHandshake():
		return x.detach(ctx)
	case req.upstream.Merged() && req.is(protocol.ListTools):
		x.out.keepAlive()
		return x.steps.merger.listTools(ctx, req)
	default:
		return detachedReply(req)
	}
}

// detach answers a handshake in a server's place. initialize then begins a detached session.
func (x *exchange) detach(ctx context.Context) *client.Reply {
	if x.req.is(protocol.Initialize) {
		x.req.session = session{id: call.NewID("session"), detached: true}
	}
	return handshakeReply(x.req, x.steps.merger.instructions(ctx, x.req))
}

// Traceparent implements pipeline.Traced.
func (x *exchange) Traceparent() string {
	if x.req.message == nil {
		return ""
	}
	return x.req.message.Params.Object("_meta").Text(metaTraceparent)
}

// ReplaceTraceparent implements pipeline.Traced.
func (x *exchange) ReplaceTraceparent(traceparent string) {
	if x.Traceparent() == "" {
		return
	}
	x.req.message = withMeta(x.req.message, metaTraceparent, protocol.Quote(traceparent))
}
