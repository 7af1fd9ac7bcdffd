package test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// mcpScenario is a subtest with its own upstream, MCP server and agent. It shares its gateways
// with other scenarios.
type mcpScenario struct {
	name string
	// only limits the scenario to one era. By default it runs in both.
	only     rig.Era
	upstream string
	options  *mcp.StreamableHTTPOptions
	run      func(*mcpPeers)
}

// mcpPeers is what a running mcpScenario works with: its server, its gateways and its session.
type mcpPeers struct {
	*testing.T
	era    rig.Era
	server *rig.MCPServer
	// g and other are replicas, or the same gateway on an embedded store.
	g, other *rig.Gateway
	// name is the name of both the upstream and the agent.
	name    string
	session string
}

// runMCPScenarios runs all the scenarios at once, and returns their gateway.
func runMCPScenarios(t *testing.T, store rig.Store, top string, scenarios ...mcpScenario) *rig.Gateway {
	var runs []func(g, other *rig.Gateway)
	top += "\nupstreams:\n"
	for _, scenario := range scenarios {
		for _, era := range []rig.Era{rig.Sessions, rig.Stateless} {
			if cmp.Or(scenario.only, era) != era {
				continue
			}
			name, server := fmt.Sprintf("u%d", len(runs)), rig.NewMCPServer(t, era, scenario.options)
			top += fmt.Sprintf("  %s: {protocol: mcp, path: /api/%[1]s, url: %q, breaker: {failures: 0}, %s}\n", name, server.URL, scenario.upstream)
			runs = append(runs, func(g, other *rig.Gateway) {
				t.Run(scenario.name+"/"+string(era), func(t *testing.T) {
					scenario.run(&mcpPeers{T: t, era: era, server: server, g: g, other: other, name: name})
				})
			})
		}
	}
	g := rig.Start(t, rig.Config{Store: store, Top: top})
	other := g
	if store.Redis != nil {
		other = rig.Start(t, rig.Config{Store: store, Top: top})
	}
	// All of them at once can keep a gateway under the race detector from renewing its lease on the
	// revocations, and it then rightly closes the streams of reads.
	var group errgroup.Group
	group.SetLimit(12)
	for _, run := range runs {
		group.Go(func() error { run(g, other); return nil })
	}
	_ = group.Wait()
	return g
}

func (p *mcpPeers) connect(options *mcp.ClientOptions, headers ...string) *rig.MCPAgent {
	p.Helper()
	return rig.Connect(p, p.g.URL+"/api/"+p.name, p.era, options, append([]string{rig.As(p.name)}, headers...)...)
}

func (p *mcpPeers) wantCalls(tool string, n int) []rig.MCPCall {
	p.Helper()
	calls := p.server.Calls(tool)
	if len(calls) != n {
		p.Fatalf("the ledger has %d calls to %s, want %d", len(calls), tool, n)
	}
	return calls
}

func (p *mcpPeers) awaitCalls(tool string, n int) {
	p.Helper()
	rig.Until(p, "the server has the call", func() bool { return len(p.server.Calls(tool)) >= n })
}

func (p *mcpPeers) wantIn(text string, parts ...string) {
	p.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.Fatalf("want %q in %.600s", part, text)
		}
	}
}

// hold makes a tool that answers once released, and reports when it is cancelled.
func (p *mcpPeers) hold(tool *mcp.Tool) (release func(), cancelled <-chan struct{}) {
	gate, told := make(chan struct{}), make(chan struct{}, 8)
	p.server.Add(tool, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
		select {
		case <-gate:
			return rig.Made(ctx, r, entry)
		case <-ctx.Done():
			told <- struct{}{}
			return nil, ctx.Err()
		}
	})
	release = sync.OnceFunc(func() { close(gate) })
	p.Cleanup(release)
	return release, told
}

// script lets answer write the server's responses to tools/call and tasks/*. The returned
// function counts the tools/call requests.
func (p *mcpPeers) script(answer func(w http.ResponseWriter, m *protocol.Message)) (sent func() int) {
	p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if m, err := protocol.Parse([]byte(entry.Body)); err == nil && (m.Method == protocol.CallTool || strings.HasPrefix(m.Method, "tasks/")) {
			w.Header().Set("Content-Type", "application/json")
			answer(w, m)
			return
		}
		p.server.Handler(w, r, entry)
	})
	return func() int { return p.received(protocol.CallTool) }
}

// received counts the HTTP requests to the server that hold some text.
func (p *mcpPeers) received(text string) (n int) {
	for _, request := range p.server.HTTP.Requests() {
		if strings.Contains(request.Body, text) {
			n++
		}
	}
	return n
}

// initialize opens the session that hand-written requests use. It is needed only in the era
// that has sessions.
func (p *mcpPeers) initialize(headers ...string) {
	p.Helper()
	if p.era == rig.Stateless {
		return
	}
	reply := p.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
		`"capabilities":{"elicitation":{}},"clientInfo":{"name":"raw","version":"1"}}}`, headers...).WantFresh(http.StatusOK)
	p.session = reply.Header.Get(protocol.SessionHeader)
	p.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, headers...).WantFresh(http.StatusAccepted)
}

func (p *mcpPeers) request(ctx context.Context, g *rig.Gateway, method, body string, headers ...string) *http.Request {
	own := []string{rig.As(p.name), "Accept: application/json, text/event-stream"}
	if p.session != "" {
		own = append(own, "Mcp-Session-Id: "+p.session, "Mcp-Protocol-Version: "+string(p.era))
	}
	if m, err := protocol.Parse([]byte(body)); err == nil && m.Version() != "" {
		mirrors := http.Header{}
		m.SetHeaders(mirrors)
		for name := range mirrors {
			own = append(own, name+": "+mirrors.Get(name))
		}
	}
	return g.Request(ctx, method, "/"+p.name, body, append(own, headers...)...)
}

func (p *mcpPeers) post(body string, headers ...string) rig.Reply {
	return rig.Send(p, p.request(p.Context(), p.g, http.MethodPost, body, headers...))
}

// message returns a JSON-RPC request in the form of the scenario's era.
func (p *mcpPeers) message(id int, method, params string) string {
	object, err := protocol.ParseObject([]byte(params))
	if err != nil {
		p.Fatal(err)
	}
	if p.era == rig.Stateless {
		object = object.WithMeta(protocol.MetaVersion, protocol.Quote(string(p.era)))
		if object.Object("_meta").Get(protocol.MetaCapabilities) == nil {
			object = object.WithMeta(protocol.MetaCapabilities, []byte(`{"elicitation":{}}`))
		}
	}
	return string(protocol.Request(fmt.Append(nil, id), method, object).Raw)
}

// result decodes the last message in a body as the result of a tools/call.
func (p *mcpPeers) result(body string) rig.MCPResult {
	p.Helper()
	if i := strings.LastIndex(body, "data: "); i >= 0 {
		body = body[i+len("data: "):]
	}
	var response struct {
		Result *mcp.CallToolResult `json:"result"`
	}
	if err := json.Unmarshal([]byte(body), &response); err != nil || response.Result == nil {
		p.Fatalf("no result in %.400s: %v", body, err)
	}
	return rig.NewMCPResult(p, response.Result, nil)
}

func (p *mcpPeers) call(id int, params string, headers ...string) rig.MCPResult {
	p.Helper()
	return p.result(p.post(p.message(id, protocol.CallTool, params), headers...).Body)
}

// mcpStream is an answer that is read as it comes.
type mcpStream struct {
	p      *mcpPeers
	lines  *bufio.Reader
	hangUp func()
}

func (p *mcpPeers) open(g *rig.Gateway, method, body string, headers ...string) mcpStream {
	p.Helper()
	response, err := rig.Client.Do(p.request(p.Context(), g, method, body, headers...))
	if err != nil || response.StatusCode != http.StatusOK {
		p.Fatalf("opening a stream: %v, %v", response, err)
	}
	hangUp := func() { _ = response.Body.Close() }
	p.Cleanup(hangUp)
	return mcpStream{p, bufio.NewReader(response.Body), hangUp}
}

// until returns the first line that holds some text.
func (s mcpStream) until(text string) string {
	s.p.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		if strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
		if err != nil {
			s.p.Fatalf("the stream ended before %q: %v", text, err)
		}
	}
}

// listen opens the stream on which a server sends notifications.
func (p *mcpPeers) listen() mcpStream {
	p.Helper()
	if p.era == rig.Sessions {
		return p.open(p.g, http.MethodGet, "")
	}
	stream := p.open(p.g, http.MethodPost, p.message(9, protocol.Listen, `{"notifications":{"toolsListChanged":true}}`))
	stream.until("acknowledged")
	return stream
}

func (s mcpStream) rest() (string, error) {
	text, err := io.ReadAll(s.lines)
	return string(text), err
}

var (
	mcpOrder       = rig.Args{"order": "ord_17", "amount": 40}
	mcpRepeatToken = regexp.MustCompile(`toolgw_repeat="([^"]+)"`)
)

const mcpRefund = `{"name":"refund","arguments":{"order":"ord_17","amount":40}}`

func TestMCPOnReplicas(t *testing.T) {
	t.Parallel()
	var scenarios []mcpScenario
	for _, group := range [][]mcpScenario{mcpDuplicateScenarios, mcpStreamScenarios, mcpCancelScenarios, mcpBadInputScenarios, mcpOutcomeScenarios(), mcpTimeOutScenarios(), mcpUnlistedScenarios(), mcpAccessScenarios} {
		scenarios = append(scenarios, group...)
	}
	runMCPScenarios(t, rig.Redis(t), "requests: {max_body: 64KiB}", scenarios...)
}
