package proxy

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A server may answer a tools/call with a task, whose result the agent fetches by another request.
// A client with a session asks for a task in its call. A stateless client only offers to accept one.
//
// The gateway stores who made each task (task_store.go), keeps everyone else away from it
// (task_access.go), and leaves a write's action pending until its task has ended (task_end.go).

// tasksExtension is the capability with which a stateless client makes that offer.
const tasksExtension = "io.modelcontextprotocol/tasks"

// restrictTasks is for a call that accepts a task. If the policy judges the tool's results, a task
// would deliver one that the rules never see. A call that asks for a task is then marked as
// malformed, and an offer to accept one is removed from the message.
func (p parser) restrictTasks(req request) request {
	if !authz.JudgesAnswer(p.config.Rules, req.tool, req.tool.Variables(req.call).Without("effect")) {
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

// withoutTasks returns a call that neither asks for a task nor accepts one. It is for a server that
// the agent's requests about a task would not reach: a fallback, or a member of a merged upstream.
func withoutTasks(m *protocol.Message) *protocol.Message {
	if asksForTask(m) {
		m = m.With("params", m.Params.Without("task").JSON())
	}
	if acceptsTask(m) {
		m = withoutTaskOffer(m)
	}
	return m
}

// begunTask returns the state of the task that a result begins, in any revision of MCP, or nil.
func begunTask(result protocol.Object) protocol.Object {
	state := result.Object("task")
	if result.Text("resultType") == "task" {
		state = result
	}
	// A tool's own result may have a member named task too.
	if state.Text("taskId") == "" || state.Text("status") == "" && result.Get("content") != nil {
		return nil
	}
	return state
}

// taskID returns the id of the task that a stored result begins, or "".
func taskID(body []byte) string {
	result, _ := protocol.ParseObject(body)
	return begunTask(result).Text("taskId")
}

// canFollow reports whether the client that sent m understands a stored result that begins a task.
func canFollow(m *protocol.Message, body []byte) bool {
	if result, _ := protocol.ParseObject(body); result.Text("resultType") == "task" {
		return acceptsTask(m) && m.Version() != ""
	}
	return asksForTask(m)
}

// hasEnded reports whether a task's state is one that it never leaves.
func hasEnded(state protocol.Object) bool {
	return slices.Contains([]string{"completed", "failed", "cancelled"}, state.Text("status"))
}

// isTaskGone reports whether a reply to a request about a task may say that there is no such task.
func isTaskGone(reply *client.Reply) bool {
	return reply.Response != nil && (reply.Response.Code() == protocol.InvalidParams || reply.Response.Code() == protocol.ResourceNotFound)
}

// milliseconds returns the first of a state's members that is a positive time, up to longest, or zero.
func milliseconds(state protocol.Object, longest time.Duration, names ...string) time.Duration {
	for _, name := range names {
		if ms, err := strconv.ParseFloat(string(state.Get(name)), 64); err == nil && ms > 0 {
			return time.Duration(min(ms, float64(longest.Milliseconds()))) * time.Millisecond
		}
	}
	return 0
}
