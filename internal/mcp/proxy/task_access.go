package proxy

import (
	"context"
	"encoding/base64"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A server binds a task to the credential that it sees, which behind the gateway may be the same for
// every agent. So the gateway itself keeps each caller to its own tasks.

// A server may report on a task before the call that made it has been stored. The stream then waits
// for that, with a pause that doubles from firstTaskPause to longestTaskPause: under a second in all.
const (
	firstTaskPause   = 25 * time.Millisecond
	longestTaskPause = 400 * time.Millisecond
)

// mayUse reports whether a request's caller may see and use a task, which is nil if no agent has made
// it. Observe mode allows those, because they may be older than the gateway.
func mayUse(req *request, t *task) bool {
	return t != nil && t.Owner == req.owner || t == nil && req.upstream.Observe
}

// namedTask returns the id of the task that a request or a notification is about, and whether it is
// about one at all.
func namedTask(m *protocol.Message) (id string, named bool) {
	method := strings.TrimPrefix(m.Method, "notifications/")
	return m.Params.Text("taskId"), (method == "tasks" || strings.HasPrefix(method, "tasks/")) && m.Method != protocol.ListTasks
}

// relatedTask returns the id of the task that a message says it belongs to, or "".
func relatedTask(m *protocol.Message) string {
	return m.Params.Object("_meta").Object(protocol.MetaTask).Text("taskId")
}

// namesTask reports whether an agent's request must be put to check.
func namesTask(req *request) bool {
	if !req.needsResponse() || req.upstream.Merged() {
		return false
	}
	_, named := namedTask(req.message)
	return named || relatedTask(req.message) != ""
}

// check refuses a request about a task that is not its caller's, in the words of a server that has no
// such task. It returns the task that the request is about, if there is one.
func (ts *taskStore) check(ctx context.Context, req *request) (*task, *call.Problem) {
	id, named := namedTask(req.message)
	found, err := ts.find(ctx, req, id, relatedTask(req.message))
	if err != nil {
		return nil, call.CannotAsk("its store", err)
	}
	// A related task that no agent has made may be one that the client runs for the server.
	if about, related := found[0], found[1]; named && !mayUse(req, about) || related != nil && !mayUse(req, related) {
		return nil, call.Refuse(call.Denied, "Task not found. This call was not sent, because its task has expired or was not made by this caller.")
	}
	if !named {
		return nil, nil
	}
	return found[0], nil
}

// own returns those of the items whose task the caller may use. If the store fails it returns none.
func (ts *taskStore) own(ctx context.Context, req *request, items []jsontext.Value, idOf func(jsontext.Value) string) (own []jsontext.Value, _ error) {
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = idOf(item)
	}
	found, err := ts.find(ctx, req, ids...)
	for i, t := range found {
		if mayUse(req, t) {
			own = append(own, items[i])
		}
	}
	return own, err
}

// prepare returns a request's message as the server is to get it. A subscriptions/listen keeps only
// its caller's tasks, and a tasks/list gets the server's own cursor back.
func (ts *taskStore) prepare(ctx context.Context, req *request) *protocol.Message {
	switch m := req.message; {
	case req.is(protocol.Listen) && m.Params.Object(protocol.Wanted).Get(protocol.WantedTasks) != nil:
		wanted := m.Params.Object(protocol.Wanted)
		own, _ := ts.own(ctx, req, wanted.List(protocol.WantedTasks), protocol.Unquote) // the acknowledgement shows what is left
		if len(own) == 0 {                                                              // a server might take an empty list for all tasks
			return withParam(m, protocol.Wanted, wanted.Without(protocol.WantedTasks).JSON())
		}
		return withParam(m, protocol.Wanted, wanted.With(protocol.WantedTasks, protocol.List(own...)).JSON())
	case req.is(protocol.ListTasks):
		sealed, _ := base64.RawURLEncoding.DecodeString(m.Params.Text("cursor")) // the server judges any other cursor
		if cursor, err := ts.keys.Unseal(cursorPlace(req), sealed); err == nil {
			return withParam(m, "cursor", cursor)
		}
	}
	return req.message
}

func cursorPlace(req *request) string { return "mcp task cursor " + req.upstream.Name }

// filterList leaves only the caller's tasks in a response to tasks/list. It seals the cursor, since
// that is often the id of the page's last task.
func (ts *taskStore) filterList(ctx context.Context, req *request, page protocol.Object) *protocol.Message {
	own, err := ts.own(ctx, req, page.List("tasks"), func(item jsontext.Value) string {
		state, _ := protocol.ParseObject(item)
		return state.Text("taskId")
	})
	if err != nil {
		return protocol.Failure(req.message.ID, refusedCode, "The gateway could not ask its store whose these tasks are. Try again later.", nil)
	}
	page = page.With("tasks", protocol.List(own...))
	if cursor := client.NextCursor(page); cursor != nil {
		page = page.With("nextCursor", protocol.Quote(base64.RawURLEncoding.EncodeToString(ts.keys.Seal(cursorPlace(req), cursor))))
	}
	return protocol.Success(req.message.ID, page.JSON())
}

// screen reports whether a server's request or notification may go on a request's stream. If that
// reports the state of one of the caller's tasks, it returns the task too.
func (ts *taskStore) screen(ctx context.Context, req *request, m *protocol.Message) (reported *task, pass bool) {
	id, isReport := namedTask(m)
	if isReport = isReport && !m.IsRequest(); !isReport { // a server's request names a task that the client runs
		id = relatedTask(m)
	}
	if id == "" && !isReport {
		return nil, true
	}
	// What comes in answer to the caller's own request, or from its own process, may be about a task
	// that is only now being made.
	private := !req.isSubscription() || req.upstream.Command != nil
	for pause := firstTaskPause; ; pause *= 2 {
		found, err := ts.find(ctx, req, id)
		switch {
		case err != nil:
			return nil, req.upstream.Command != nil
		case found[0] != nil && isReport && mayUse(req, found[0]):
			return found[0], true
		case found[0] != nil, req.upstream.Observe:
			return nil, mayUse(req, found[0])
		case private, pause > longestTaskPause:
			return nil, private
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, false
		}
	}
}

// screenTask reports whether the agent may have a message, which it may not if that is about
// another caller's task.
func (r *relay) screenTask(m *protocol.Message) bool {
	tasks, ctx := r.forwarder.tasks, r.clock.Context()
	reported, pass := tasks.screen(ctx, &r.req, m)
	if reported != nil {
		tasks.overhearReport(ctx, &r.req, r.attempt, reported, m.Params)
	}
	return pass
}
