package proxy

import (
	"cmp"
	"errors"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A server may answer a tools/call with a task, whose result the agent fetches by another request.
// A client with a session asks for a task in its call. A stateless client only offers to accept one.

// tasksExtension is the capability with which a stateless client makes that offer.
const tasksExtension = "io.modelcontextprotocol/tasks"

// restrictTasks is for a call that accepts a task. If the policy judges the tool's results, a task
// would deliver one that the rules never see. A call that asks for a task is then marked as
// malformed, and an offer to accept one is removed from the message.
func (p parser) restrictTasks(req request) request {
	if !authz.JudgesAnswer(p.config.Rules, req.tool, expr.For(req.call).Without("effect")) {
		return req
	}
	if asksForTask(req.message) {
		req.call.Malformed = errors.New("the policy judges this tool's results, which a task would deliver unjudged; call it without a task")
	} else if !req.upstream.Observe {
		req.message = withoutTaskOffer(req.message)
	}
	return req
}

func asksForTask(m *protocol.Message) bool {
	task := m.Params.Get("task").Kind()
	return task != 0 && task != 'n'
}

func acceptsTask(m *protocol.Message) bool {
	return asksForTask(m) || capabilities(m).Object("extensions").Get(tasksExtension) != nil
}

func capabilities(m *protocol.Message) protocol.Object {
	return m.Params.Object("_meta").Object(protocol.MetaCapabilities)
}

func withoutTaskOffer(m *protocol.Message) *protocol.Message {
	offered := capabilities(m)
	offered = offered.With("extensions", offered.Object("extensions").Without(tasksExtension).JSON())
	return withMeta(m, protocol.MetaCapabilities, offered.JSON())
}

// taskID returns the id of the task that a result begins, in any revision of MCP, or "".
func taskID(body []byte) string {
	result, _ := protocol.ParseObject(body)
	return cmp.Or(result.Object("task").Text("taskId"), result.Text("taskId"))
}
