package test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// taskEnd is how a task ends: its status, and the result or the error of its call.
type taskEnd struct{ status, member, value string }

var (
	taskDone     = taskEnd{"completed", "result", `{"content":[{"type":"text","text":"paid"}],"structuredContent":{"id":"pay_7"}}`}
	taskDeclined = taskEnd{"failed", "result", `{"isError":true,"content":[{"type":"text","text":"card declined"}]}`}
	taskLost     = taskEnd{status: "lost"}
)

// taskServer makes a task of each call that accepts one, in the form of its scenario's era. It shows
// every task to everyone, as a server does that binds tasks to the one credential that it sees.
type taskServer struct {
	*mcpPeers
	// bySession makes it show a task only to the session that made it.
	bySession bool
	ttl       int
	// tool is the one that start calls. It is refund if it is empty.
	tool string
	// gate, if it is not nil, holds back the answers to calls until it is closed.
	gate chan struct{}
	// busy makes it answer tasks/result with 429.
	busy atomic.Bool

	mu       sync.Mutex
	sessions []string // of task-1, task-2 and so on
	ends     map[string]taskEnd
}

func serveTasks(p *mcpPeers, s *taskServer) *taskServer {
	s.mcpPeers, s.ends = p, map[string]taskEnd{}
	p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		m, err := protocol.Parse([]byte(entry.Body))
		if err != nil || !acceptsTask(entry.Body) && !strings.HasPrefix(m.Method, "tasks/") || m.Method == protocol.ListTools {
			p.server.Handler(w, r, entry)
			return
		}
		if m.Method == protocol.TaskResult && s.busy.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		member, value := s.answer(m, r.Header.Get(protocol.SessionHeader))
		if m.Method == protocol.CallTool && s.gate != nil {
			<-s.gate
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%q:%s}`, m.ID, member, value)
	})
	return s
}

func acceptsTask(body string) bool {
	return strings.Contains(body, `"task":`) || strings.Contains(body, "io.modelcontextprotocol/tasks")
}

func (s *taskServer) answer(m *protocol.Message, session string) (member, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := m.Params.Text("taskId")
	var number int
	_, _ = fmt.Sscanf(id, "task-%d", &number)
	switch {
	case m.Method == protocol.CallTool:
		s.sessions = append(s.sessions, session)
		state := s.stateLocked(fmt.Sprint("task-", len(s.sessions)))
		if s.era == rig.Stateless {
			return "result", `{"resultType":"task",` + state[1:]
		}
		return "result", `{"task":` + state + "}"
	case m.Method == protocol.ListTasks && m.Params.Text("cursor") == "task-1":
		return "result", `{"tasks":[` + s.stateLocked("task-2") + "]}"
	case m.Method == protocol.ListTasks:
		return "result", `{"tasks":[` + s.stateLocked("task-1") + `],"nextCursor":"task-1"}`
	case number < 1 || number > len(s.sessions) || s.ends[id] == taskLost || s.bySession && s.sessions[number-1] != session:
		return "error", `{"code":-32602,"message":"Task not found"}`
	case m.Method == protocol.TaskResult:
		return cmp.Or(s.ends[id].member, "error"), cmp.Or(s.ends[id].value, `{"code":-32603,"message":"Task has no result stored"}`)
	case m.Method == protocol.CancelTask:
		s.ends[id] = taskEnd{status: "cancelled"}
		if s.era == rig.Stateless {
			return "result", "{}"
		}
	}
	return "result", s.stateLocked(id)
}

func (s *taskServer) stateLocked(id string) string {
	end := s.ends[id]
	state := fmt.Sprintf(`{"taskId":%q,"status":%q,"ttl":%d`, id, cmp.Or(end.status, "working"), cmp.Or(s.ttl, 600000))
	if s.era == rig.Stateless && end.member != "" {
		state += fmt.Sprintf(`,%q:%s`, end.member, end.value)
	}
	return state + "}"
}

// end ends the first task.
func (s *taskServer) end(end taskEnd) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends["task-1"] = end
}

func (s *taskServer) wantTasks(n int) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	rig.Equal(s, "tasks made", len(s.sessions), n)
}

// start calls the tool as a task.
func (s *taskServer) start(amount int, headers ...string) rig.Reply {
	task := `"task":{}`
	if s.era == rig.Stateless {
		task = `"_meta":{"` + protocol.MetaCapabilities + `":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`
	}
	return s.post(s.message(1, protocol.CallTool, fmt.Sprintf(`{"name":%q,"arguments":{"amount":%d},%s}`, cmp.Or(s.tool, "refund"), amount, task)), headers...)
}

// about sends a request about the first task.
func (s *taskServer) about(method string, headers ...string) string {
	return s.post(s.message(2, method, `{"taskId":"task-1"}`), headers...).Body
}

// open counts the scenario's actions that are pending, or unknown.
func (s *taskServer) open(outcome string) int {
	return strings.Count(s.g.Run("calls", "list", "--upstream", s.name, "--outcome", outcome, "--json"), `"call_id"`)
}
