package test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

// hangUpOn makes a call whose agent leaves before the tool answers, and waits for its record.
func hangUpOn(s *rig.Scenario, method, path, body string) {
	s.T.Helper()
	sent := len(s.Ledger())
	held, release := rig.Held(s.T)
	s.Answer(held, rig.Created)
	reply, hangUp := s.Begin(method, path, body)
	s.AwaitSent(sent + 1)
	hangUp()
	rig.Receive(s.T, "the agent's error", reply)
	openCalls(s.Gateway, "pending") // This round trip gives the gateway time to see the hang-up.
	release()
	rig.Until(s.T, "the call has ended", func() bool { return len(openCalls(s.Gateway, "pending")) == 0 })
}

func recordOf(g *rig.Gateway, reply rig.Reply) audit.Record {
	return rig.Rows[audit.Record](g, "calls", "show", reply.CallID())[0]
}

func TestByRetry(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: `retries: 0, tools: {
			job: {match: /job/*, dedupe: {by: retry}}, brief: {match: /brief/*, timeout: 1s, dedupe: {by: retry}}}`})
		fixture.Scenario("job", "an answer of any status ends the action", func(s *rig.Scenario) {
			s.Answer(rig.Created, rig.JSON(500, "{}"), rig.JSON(422, "{}"), rig.Created)
			for _, status := range []int{201, 500, 422, 201, 201} {
				s.Post(refund).WantFresh(status)
			}
			rig.Equal(s.T, "unknown actions", len(openCalls(s.Gateway, "unknown")), 1)
		})
		for _, method := range []string{"POST", "PUT"} {
			tool := map[string]string{"POST": "job", "PUT": "plain"}[method]
			fixture.Scenario(tool, "a lost answer is replayed once, "+method, func(s *rig.Scenario) {
				hangUpOn(s, method, s.Path, refund)
				rig.Equal(s.T, "the retry is replayed", s.Call(method, s.Path, refund).Replayed(), true)
				s.Call(method, s.Path, refund).WantFresh(201)
				s.WantSent(2)
			})
		}
		fixture.Scenario("job", "a test that keeps failing is no loop", func(s *rig.Scenario) {
			s.Answer(rig.JSON(422, "{}"))
			for range 12 {
				s.Post(refund).WantFresh(422)
			}
		})
		fixture.Scenario("job", "twins act once", func(s *rig.Scenario) {
			held, release := rig.Held(s.T)
			s.Answer(held)
			first, _ := s.Begin("POST", s.Path, refund)
			s.AwaitSent(1)
			s.Post(refund, "X-Tenant: other").WantProblem(409, "duplicate")
			twin, _ := s.Begin("POST", s.Path, refund)
			awaitMetrics(s.T, s.Gateway, "toolgw_calls_in_flight 2")
			openCalls(s.Gateway, "pending") // This round trip gives the second call time to find the action.
			release()
			rig.Receive(s.T, "the twin's answer", twin).WantReplayOf(rig.Receive(s.T, "the first answer", first))
			s.WantSent(1)
		})
		fixture.Scenario("brief", "no answer holds retries for one more timeout", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.Created)
			s.Post(refund).WantProblem(502, "outcome_unknown")
			s.Post(refund).WantProblem(409, "outcome_unknown")
			rig.Until(s.T, "the call is sent again", func() bool { return s.Post(refund).Status == 201 })
			s.WantSent(2)
		})
		fixture.Scenario("job", "an agent that leaves after a stream's last event has had the answer", func(s *rig.Scenario) {
			end := make(chan struct{})
			s.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "data: [DONE]\n\n")
				_ = http.NewResponseController(w).Flush()
				<-end
			}, rig.Created)
			response, err := rig.Client.Do(s.Request(s.T.Context(), "POST", s.Path, refund))
			rig.Equal(s.T, "the error", err, nil)
			_, _ = bufio.NewReader(response.Body).ReadString('\n')
			_ = response.Body.Close()
			next, _ := s.Begin("POST", s.Path, refund)
			openCalls(s.Gateway, "pending")
			close(end)
			rig.Receive(s.T, "the next answer", next).WantFresh(201)
		})
		fixture.Scenario("plain", "a PUT whose answer was lost is sent again after another", func(s *rig.Scenario) {
			hangUpOn(s, "PUT", s.Path, `{"v":1}`)
			s.Call("PUT", s.Path, `{"v":2}`)
			s.Call("PUT", s.Path, `{"v":1}`).WantFresh(201)
		})
		fixture.Scenario("plain", "a refused resend is unknown, and is listed", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.JSON(404, `{"why":"gone"}`))
			before := len(openCalls(s.Gateway, "unknown"))
			s.Call("DELETE", s.Path, "").WantProblem(502, "outcome_unknown")
			rig.Equal(s.T, "newly listed while a resend may settle it", len(openCalls(s.Gateway, "unknown"))-before, 0)
			again := s.Call("DELETE", s.Path, "").WantProblem(409, "outcome_unknown")
			rig.Equal(s.T, "the tool's answer", string(again.Problem.Result.Body), `{"why":"gone"}`)
			rig.Equal(s.T, "newly listed", len(openCalls(s.Gateway, "unknown"))-before, 1)
		})
	})
}

func TestGuessNamesTheOperationInEveryProtocol(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{})
	for _, row := range []struct{ path, body, header string }{
		{"/NAME", "{}", ""},
		{"", `{"jsonrpc":"2.0","id":1,"method":"shop.NAME","params":{}}`, ""},
		{"", `[{"jsonrpc":"2.0","id":1,"method":"list"},{"jsonrpc":"2.0","id":2,"method":"NAME"}]`, ""},
		{"", `{"query":"mutation M($id: ID) { get: NAME(id: $id) { id } }","variables":{"id":1}}`, ""},
		{"", `<?xml version="1.0" encoding="ISO-8859-1"?><methodCall><methodName>shop.NAME</methodName></methodCall>`, "Content-Type: text/xml"},
		{"", `<s:Envelope xmlns:s="s"><s:Body><NAME><id>1</id></NAME></s:Body></s:Envelope>`, "Content-Type: application/soap+xml"},
		{"", "{}", "X-Amz-Target: Shop_2012.NAME"},
		{"", "Action=NAME&Version=1", "Content-Type: application/x-www-form-urlencoded"},
	} {
		for name, sent := range map[string]int{"closeTicket": 2, "closePayment": 1} {
			fixture.Scenario("plain", fmt.Sprint(row, name), func(s *rig.Scenario) {
				fill := strings.NewReplacer("NAME", name).Replace
				for range 2 {
					s.Call("POST", s.Path+fill(row.path), fill(row.body), cmp.Or(fill(row.header), "X-Filler: 1"))
				}
				s.WantSent(sent)
			})
		}
	}
	fixture.Scenario("plain", "a JSON Patch and a method override are not guessed at", func(s *rig.Scenario) {
		for range 2 {
			s.Call("PATCH", s.Path, `[{"op":"copy"}]`)
			s.Call("POST", s.Path+"/search", `{"jsonrpc":"2.0","method":"get","Method":"pay"}`)
		}
		s.WantSent(2)
	})
}

// applyLine starts a gateway whose upstream has only its url and the config line that toolgw
// advised.
func applyLine(t *testing.T, tool *rig.Tool, line string) *rig.Gateway {
	t.Helper()
	inner, ok := strings.CutPrefix(line, "upstreams: {api: {")
	rig.Equal(t, "the line names the upstream: "+line, ok, true)
	return rig.Start(t, rig.Config{URL: tool.URL, Upstream: strings.TrimSuffix(inner, "}}")})
}

func TestGuessIsRecordedAndItsLineOverridesIt(t *testing.T) {
	t.Parallel()
	const stop = `{"jsonrpc":"2.0","id":1,"method":"stop","params":["worker"]}`
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	g.Call("POST", "/hosts/1/rpc", stop)
	record := recordOf(g, g.Call("POST", "/hosts/2/rpc", stop))
	rig.Equal(t, "the record", record.Guess+" "+string(record.Effect), "by retry, because it sets write")

	lines := regexp.MustCompile(`upstreams: \{api: .*\}\}\}\}\}`).FindAllString(g.Log(), -1)
	rig.Equal(t, "lines in the log", len(lines), 1)
	g = applyLine(t, tool, strings.ReplaceAll(lines[0], `\"`, `"`))
	first := g.Call("POST", "/hosts/3/rpc", stop)
	g.Call("POST", "/hosts/3/rpc", stop).WantReplayOf(first)
	g.Call("POST", "/hosts/3/rpc", "["+stop+"]").WantFresh(201)
	g.Call("GET", "/other", "").WantFresh(200)

	for _, upstream := range []string{"effect: write", "dedupe: {by: content}", "dedupe: {repeat: never}"} {
		g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: upstream})
		first := g.Call("POST", "/search", "{}")
		g.Call("POST", "/search", "{}").WantReplayOf(first)
	}
}

func TestTakenBack(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: `dedupe: {headers: [X-Tenant]},
			tools: {once: {match: /once/*, dedupe: {repeat: never}}, named: {match: POST /named/*, dedupe: {identity: "{{ path }}"}}}`})
		const label = `{"labels":[7]}`
		fixture.Scenario("plain", "add, remove, add, and again", func(s *rig.Scenario) {
			for range 2 {
				added := s.Call("POST", s.Path+"/labels", label).WantFresh(201)
				s.Call("POST", s.Path+"/labels", label).WantReplayOf(added)
				removed := s.Call("POST", s.Path+"/labels/7/remove", "").WantFresh(201)
				s.Call("POST", s.Path+"/labels/7/remove", "").WantReplayOf(removed)
			}
		})
		fixture.Scenario("plain", "a delete that fails, or is another tenant's, frees nothing", func(s *rig.Scenario) {
			s.Answer(rig.Created, rig.JSON(403, "{}"), rig.JSON(200, `{"ok":false}`), rig.Created)
			first := s.Call("POST", s.Path+"/labels", label, "X-Tenant: a")
			for _, tenant := range []string{"a", "a", "b"} {
				s.Call("DELETE", s.Path+"/labels/7", "", "X-Tenant: "+tenant)
			}
			s.Call("POST", s.Path+"/labels", label, "X-Tenant: a").WantReplayOf(first)
			s.Call("DELETE", s.Path+"/labels/7", "", "X-Tenant: a", rig.As("other"))
			s.Call("POST", s.Path+"/labels", label, "X-Tenant: a").WantFresh(201)
		})
		fixture.Scenario("plain", "a path with no id is each caller's own", func(s *rig.Scenario) {
			first := s.Call("POST", "/list/entries", "{}").WantFresh(201)
			s.Call("DELETE", "/list", "", rig.As("other"))
			s.Call("POST", "/list/entries", "{}").WantReplayOf(first)
			s.Call("DELETE", "/list", "")
			s.Call("POST", "/list/entries", "{}").WantFresh(201)
		})
		fixture.Scenario("plain", "an operation that a header names", func(s *rig.Scenario) {
			for _, operation := range []string{"Describe", "Create", "Delete", "Create"} {
				s.Post(`{"TableName":"t"}`, "X-Amz-Target: DB."+operation+"Table").WantFresh(201)
			}
			rig.Equal(s.T, "the retry is replayed", s.Post(`{"TableName":"t"}`, "X-Amz-Target: DB.CreateTable").Replayed(), true)
		})
		for tool, header := range map[string]string{"once": "X-A: 1", "named": "X-A: 1", "plain": "Idempotency-Key: taken"} {
			fixture.Scenario(tool, "never for "+tool, func(s *rig.Scenario) {
				first := s.Post(refund, header).WantFresh(201)
				s.Call("DELETE", s.Path, "").WantFresh(201)
				s.Post(refund, header).WantReplayOf(first)
			})
		}
	})
}

func TestDoubtfulStops(t *testing.T) {
	for _, mode := range []string{"enforce", "observe"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			tool := rig.NewTool(t, nil)
			g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "dedupe: {answer: notice}, mode: " + mode})
			frob := func(g *rig.Gateway) rig.Reply { return g.Call("POST", "/things/7/frob", "{}") }
			frob(g)
			g.Call("POST", "/search", "{}")
			g.Call("POST", "/twiddle", "{}", rig.As("other"))
			rig.Equal(t, "doubtful after a search and another's write", recordOf(g, frob(g)).Doubtful, false)
			g.Call("POST", "/twiddle", "{}")
			stopped := frob(g)
			rig.Equal(t, "the notice warns", strings.Contains(stopped.Problem.Detail, "may have changed"), mode == "enforce")

			var found []admin.Doubtful
			for _, row := range rig.Rows[admin.Observed](g, "policy", "observed") {
				if row.Doubtful != nil {
					found = append(found, *row.Doubtful)
				}
			}
			rig.Equal(t, "doubtful tools", len(found), 1)
			rig.Equal(t, "the latest", found[0].Example, stopped.CallID())
			rig.Equal(t, "the table has the line", strings.Contains(g.Run("policy", "observed"), found[0].SendRepeats), true)

			for line, replayed := range map[string]bool{found[0].SendRepeats: false, found[0].StopRepeats: true} {
				g := applyLine(t, tool, line)
				frob(g)
				g.Call("POST", "/twiddle", "{}").WantFresh(201)
				again := frob(g)
				rig.Equal(t, "replayed under "+line, again.Replayed(), replayed)
				rig.Equal(t, "still doubtful", recordOf(g, again).Doubtful, false)
			}
		})
	}
}
