package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// journal reads a journal as the scenario's agent. header names the run, or else holds a token for it.
func (p *mcpPeers) journal(header string) string {
	request := p.g.Request(p.Context(), http.MethodGet, "", "", rig.As(p.name), header)
	request.URL.Path = "/_toolgw/run"
	return rig.Send(p, request).WantFresh(http.StatusOK).Body
}

func TestMCPTasksOnReplicas(t *testing.T) {
	t.Parallel()
	runMCPScenarios(t, rig.Redis(t), "", append(mcpTaskEndScenarios(), mcpTaskScenarios...)...)
}

// mcpTaskEndScenarios has a scenario for each way in which a task can end.
func mcpTaskEndScenarios() (scenarios []mcpScenario) {
	const budget = "limits: [{max: 1, window: 1h, per: agent}]"
	for name, c := range map[string]struct {
		end     taskEnd
		outcome string
	}{
		"completed":               {taskDone, "done"},
		"failed":                  {taskDeclined, "failed"},
		"completed with an error": {taskEnd{"completed", "result", taskDeclined.value}, "failed"},
		"failed with no result":   {taskEnd{status: "failed"}, "failed"},
		"timed out":               {taskEnd{"failed", "error", `{"code":-32602,"message":"ReadTimeout"}`}, "unknown"},
		"cancelled":               {taskEnd{}, "unknown"},
		"lost":                    {taskLost, "unknown"},
	} {
		scenarios = append(scenarios, mcpScenario{name: "a task that is " + name, upstream: "tools: {refund: {" + budget + "}}", run: func(p *mcpPeers) {
			s, run := serveTasks(p, &taskServer{}), "Toolgw-Run: "+p.name
			p.initialize()
			p.wantIn(s.start(40, run).WantOutcome("pending").Body, "task-1")
			p.g, p.other = p.other, p.g
			p.wantIn(s.start(40, run).WantOutcome("pending").Body, "task-1", `"toolgw/replayed":true`)
			p.call(3, `{"name":"refund","arguments":{"amount":40}}`, run).WantProblem("in_progress", "pending")
			p.wantIn(s.about(protocol.GetTask), "working")
			if name == "cancelled" {
				s.about(protocol.CancelTask)
			} else {
				s.end(c.end)
				s.about(protocol.GetTask)
			}
			journal := p.journal(run)
			p.wantIn(journal, `"outcome":"`+c.outcome+`"`)

			switch retry := s.start(40, run); c.outcome {
			case "failed": // the budget of one call has come back
				p.wantIn(retry.Body, "task-2")
				s.wantTasks(2)
				return
			case "done":
				p.wantIn(retry.Body, `"code":"duplicate"`, "Its result was: paid", "toolgw_repeat")
				p.wantIn(journal, "pay_7")
			default:
				p.wantIn(retry.Body, `"code":"outcome_unknown"`)
			}
			s.start(41, run).WantOutcome("not_run") // the budget is spent
			s.wantTasks(1)
		}})
	}
	return scenarios
}

var mcpTaskScenarios = []mcpScenario{
	{name: "the record of a task result has no secret", upstream: "tools: {create_token: {redact: result.dob}}", run: func(p *mcpPeers) {
		const made, born = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", "1990-04-01"
		s := serveTasks(p, &taskServer{tool: "create_token"})
		p.initialize()
		s.start(40)
		s.end(taskEnd{"completed", "result", `{"content":[],"structuredContent":{"id":"key_4711","sha1":"` + made + `","dob":"` + born + `"}}`})
		method := protocol.TaskResult
		if p.era == rig.Stateless {
			method = protocol.GetTask
		}
		reply := p.post(p.message(2, method, `{"taskId":"task-1"}`))
		p.wantIn(reply.Body, made, born)
		record := p.g.Run("calls", "show", reply.CallID(), "--json")
		p.wantIn(record, "key_4711")
		wantNone(p.T, "the record", record, made, born)
	}},
	{name: "the gateway asks if the agent does not", run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{bySession: true})
		p.initialize()
		s.start(40, "Idempotency-Key: k")
		s.end(taskDone)
		rig.Until(p, "the action has ended", func() bool { return s.open("pending") == 0 })
		want := map[rig.Era]string{rig.Sessions: `"status":"completed"`, rig.Stateless: "pay_7"}
		p.wantIn(s.start(40, "Idempotency-Key: k").WantOutcome("done").Body, want[p.era], `"toolgw/replayed":true`)
		s.wantTasks(1)
	}},
	{name: "a task that only its agent can ask about expires, and can still end", only: rig.Stateless, run: func(p *mcpPeers) {
		s, own := serveTasks(p, &taskServer{ttl: 100}), []string{"Toolgw-Token: " + rig.Token(p.name), "Authorization: Bearer its-own"}
		s.start(40, own...)
		rig.Until(p, "the action is unknown", func() bool { return s.open("unknown") == 1 })
		rig.Equal(p, "questions by the gateway", p.received(protocol.GetTask), 0)
		s.end(taskDone)
		s.about(protocol.GetTask, own...)
		s.start(40, own...).WantOutcome("done")
	}},
	{name: "an operator ends a task that never does", only: rig.Stateless, run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{})
		p.g.Run("calls", "resolve", s.start(40).CallID(), "--not-run", "--reason", "its worker is gone")
		p.wantIn(s.start(40).Body, "task-2")
		s.end(taskDeclined)
		s.about(protocol.GetTask) // the end of the first task must not free the action of the second
		p.wantIn(s.start(40).WantOutcome("pending").Body, "task-2")
	}},
	{name: "a task that comes late is followed", only: rig.Sessions, upstream: "effect: write, tools: {refund: {timeout: 1s}}", run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{gate: make(chan struct{})})
		p.initialize()
		s.start(40).WantOutcome("unknown")
		close(s.gate)
		rig.Until(p, "the retry gets the task", func() bool { return strings.Contains(s.start(40).Body, "task-1") })
		s.end(taskDeclined)
		p.wantIn(s.about(protocol.TaskResult), "card declined")
		p.wantIn(s.start(40).Body, "task-2")
	}},
	{name: "a retry in a new session reaches its task", only: rig.Sessions, run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{bySession: true})
		deleted := func() bool {
			return slices.ContainsFunc(p.server.HTTP.Requests(), func(r rig.Request) bool { return r.Method == http.MethodDelete })
		}
		p.initialize()
		s.start(40)
		rig.Send(p, p.request(p.Context(), p.g, http.MethodDelete, "")).WantFresh(http.StatusNoContent)
		p.session = ""
		p.initialize()
		p.wantIn(s.start(40).Body, "task-1")
		p.wantIn(s.about(protocol.GetTask), `"id":2`, "working")
		rig.Equal(p, "the first session has ended before its task", deleted(), false)
		s.end(taskDone)
		p.wantIn(s.about(protocol.TaskResult), "paid")
		s.start(40).WantOutcome("done")
		rig.Until(p, "the first session has ended", deleted)
	}},
	{name: "a task keeps its lock, and its result is judged and undone", only: rig.Stateless,
		upstream: `hold: 10ms, tools: {refund: {lock: shop, failed_when: '!has(result.structuredContent)', undo: {tool: wipe, args: {id: "{{result.structuredContent.id}}"}}}}`,
		run: func(p *mcpPeers) {
			s, run := serveTasks(p, &taskServer{}), "Toolgw-Run: "+p.name
			s.start(40, run).WantOutcome("pending")
			s.start(41).WantOutcome("not_run")
			s.end(taskDone)
			s.about(protocol.GetTask)
			p.g.Run("runs", "rollback", p.name)
			p.wantIn(p.wantCalls("wipe", 1)[0].Arguments, "pay_7")
			s.start(41).WantOutcome("pending")
		}},
	{name: "a cancelled task keeps its lock for a time-out", only: rig.Stateless, upstream: "hold: 10ms, tools: {refund: {lock: till, timeout: 2s}}", run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{})
		s.start(40)
		s.about(protocol.CancelTask)
		p.wantIn(s.start(41).Body, `"code":"locked"`)
		rig.Until(p, "the lock is free", func() bool { return strings.Contains(s.start(41).Body, "task-2") })
	}},
	{name: "a later task with the same id does not end the action", only: rig.Stateless, run: func(p *mcpPeers) {
		serveTasks(p, &taskServer{}).start(40)
		restarted := serveTasks(p, &taskServer{})
		restarted.start(41, rig.As("intern"))
		restarted.end(taskDone)
		rig.Until(p, "both actions have ended", func() bool { return restarted.open("pending") == 0 })
		p.wantIn(restarted.start(40).Body, `"code":"outcome_unknown"`)
	}},
	{name: "a failed task is not judged until its result is given", only: rig.Sessions, run: func(p *mcpPeers) {
		s := serveTasks(p, &taskServer{})
		p.initialize()
		s.start(40)
		s.busy.Store(true)
		s.end(taskEnd{"failed", "result", `{"isError":true,"content":[{"type":"text","text":"ReadTimeout"}]}`})
		s.about(protocol.GetTask)
		s.start(40).WantOutcome("pending")
		s.busy.Store(false)
		s.about(protocol.GetTask)
		p.wantIn(s.start(40).Body, `"code":"outcome_unknown"`)
		s.wantTasks(1)
	}},
	{name: "the journal shows a task's result only to its caller", upstream: `tools: {refund: {allow: 'agent != "intern"'}}`, run: func(p *mcpPeers) {
		s, run := serveTasks(p, &taskServer{}), "Toolgw-Run: "+p.name
		p.initialize()
		s.start(40, run)
		s.end(taskDone)
		p.wantIn(s.about(protocol.GetTask, run)+s.about(protocol.TaskResult, run), "pay_7")
		journal := p.journal(rig.As("intern", jwt.MapClaims{"run_id": p.name}))
		p.wantIn(journal, protocol.TaskResult)
		wantNone(p.T, "the intern's journal", journal, "pay_7")
	}},
	{name: "a task is its caller's", run: func(p *mcpPeers) {
		s, intern := serveTasks(p, &taskServer{}), rig.As("intern")
		p.initialize()
		s.start(40)
		own := p.session
		p.session, p.g = "", p.other
		p.initialize(intern)
		s.start(40, intern)
		for _, request := range [][2]string{
			{protocol.GetTask, `{"taskId":"task-1","by":"intern"}`}, {protocol.TaskResult, `{"taskId":"task-1","by":"intern"}`},
			{protocol.CancelTask, `{"taskId":"task-1","by":"intern"}`}, {"tasks/update", `{"taskId":"task-1","by":"intern"}`},
			{"Tasks/Get", `{"taskId":"task-1","by":"intern"}`}, {protocol.GetTask, `{"taskId":"task-2","TaskId":"task-1","by":"intern"}`},
			{"ping", `{"_meta":{"` + protocol.MetaTask + `":{"taskId":"task-1"}},"by":"intern"}`},
		} {
			p.wantIn(p.post(p.message(1, request[0], request[1]), intern).Body, `"error"`)
		}
		rig.Equal(p, "the intern's requests at the server", p.received("intern"), 0)

		page := p.post(p.message(1, protocol.ListTasks, "{}"), intern).Body
		rig.Equal(p, "the first page names a task", strings.Contains(page, "task-1"), false)
		_, cursor, _ := strings.Cut(page, `"nextCursor":`)
		p.wantIn(p.post(p.message(1, protocol.ListTasks, `{"cursor":`+strings.TrimSuffix(cursor, "}")), intern).Body, "task-2")

		// The server tells every stream about every task.
		p.server.HTTP.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for _, id := range []string{"task-1", "task-0", "task-2"} {
				_, _ = fmt.Fprintf(w, "data: {\"method\":\"notifications/tasks/status\",\"params\":{\"taskId\":%q}}\n\n", id)
				_, _ = fmt.Fprintf(w, "data: {\"id\":7,\"method\":\"elicitation/create\",\"params\":{\"_meta\":{%q:{\"taskId\":%q}}}}\n\n", protocol.MetaTask, id)
			}
		})
		method, listen := http.MethodGet, ""
		if p.era == rig.Stateless {
			method, listen = http.MethodPost, p.message(9, protocol.Listen, `{"notifications":{"taskIds":["task-1","task-2"]}}`)
		}
		heard, _ := p.open(p.g, method, listen, intern).rest()
		rig.Equal(p, "messages about tasks", strings.Count(heard, "task-"), 2)
		rig.Equal(p, "messages about the intern's task", strings.Count(heard, "task-2"), 2)
		rig.Equal(p, "subscriptions to the intern's task alone", p.received(`["task-2"]`) > 0, p.era == rig.Stateless)

		p.session = own
		s = serveTasks(p, &taskServer{})
		p.wantIn(p.post(p.message(1, protocol.ListTasks, "{}")).Body, `"taskId":"task-1"`)

		// The server has restarted, and gives the same id to another caller's task.
		if p.era == rig.Stateless {
			s.start(41, intern)
			p.wantIn(s.about(protocol.GetTask), `"code":"denied"`)
		}
	}},
}

func TestTaskEndsItsActionAfterARestart(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Sessions, nil)
	g := rig.Start(t, rig.Config{Top: fmt.Sprintf("upstreams: {shop: {protocol: mcp, path: /api/shop, url: %q}, all: {path: /api/all, merge: [{upstream: shop}]}}", server.URL)})
	p := &mcpPeers{T: t, era: rig.Sessions, server: server, g: g, name: "shop"}
	s := serveTasks(p, &taskServer{bySession: true})
	p.initialize()
	s.start(40)
	g.Crash()
	p.wantIn(s.start(40).WantOutcome("pending").Body, "task-1")
	s.end(taskDeclined)
	rig.Until(t, "the action has ended", func() bool { return s.open("pending") == 0 })
	p.wantIn(s.start(40).Body, "task-2")
	p.wantIn(g.Run("audit", "export"), `"command":"resolve failed"`, "its task has failed")

	// A merged endpoint has no tasks, so its member answers at once.
	p.name, p.session = "all", ""
	p.initialize()
	p.result(s.start(41).Body).WantFresh("obj_1")
}
