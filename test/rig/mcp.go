package rig

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Era is a group of MCP revisions that use HTTP in the same way, named by one of its
// revisions.
type Era string

// The two eras of Streamable HTTP: the older one has sessions, and the newer one has none.
const (
	Sessions  Era = "2025-11-25"
	Stateless Era = "2026-07-28"
)

// InBothEras runs a subtest for each era, in parallel.
func InBothEras(t *testing.T, test func(*testing.T, Era)) {
	for _, era := range []Era{Sessions, Stateless} {
		t.Run(string(era), func(t *testing.T) { t.Parallel(); test(t, era) })
	}
}

// MCPCall is one entry of an MCP server's ledger.
type MCPCall struct {
	Number    int // from 1, among the calls to its tool
	Tool      string
	Arguments string
}

// MCPHandler answers a call that is already in the ledger.
type MCPHandler func(ctx context.Context, request *mcp.CallToolRequest, entry MCPCall) (*mcp.CallToolResult, error)

// MCPServer is a server built with the official SDK that performs every call it gets. It
// starts with three tools: refund, wipe, and the read-only status.
type MCPServer struct {
	URL string
	SDK *mcp.Server
	// HTTP is the underlying HTTP server, with a ledger of the raw requests. Handler is its
	// default handler, which a test that calls HTTP.Answer can fall back on.
	HTTP    *Tool
	Handler Handler

	mu     sync.Mutex
	ledger []MCPCall
}

// NewMCPServer starts a server. options may be nil.
func NewMCPServer(t testing.TB, era Era, options *mcp.StreamableHTTPOptions) *MCPServer {
	s := &MCPServer{SDK: mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, nil)}
	var o mcp.StreamableHTTPOptions
	if options != nil {
		o = *options
	}
	o.Stateless, o.PropagateRequestCancellation = era == Stateless, era == Stateless
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.SDK }, &o)
	s.Handler = func(w http.ResponseWriter, r *http.Request, _ Request) { handler.ServeHTTP(w, r) }
	s.HTTP = NewTool(t, s.Handler)
	s.URL = s.HTTP.URL + "/mcp"
	s.Add(&mcp.Tool{Name: "refund"}, nil)
	s.Add(&mcp.Tool{Name: "wipe"}, nil)
	s.Add(&mcp.Tool{Name: "status", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, nil)
	return s
}

// Add adds or replaces a tool. A nil handler means Made.
func (s *MCPServer) Add(tool *mcp.Tool, handler MCPHandler) {
	if tool.InputSchema == nil {
		tool.InputSchema = map[string]string{"type": "object"}
	}
	if handler == nil {
		handler = Made
	}
	s.SDK.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.mu.Lock()
		entry := MCPCall{len(s.callsLocked(tool.Name)) + 1, tool.Name, string(request.Params.Arguments)}
		s.ledger = append(s.ledger, entry)
		s.mu.Unlock()
		return handler(ctx, request, entry)
	})
}

// Calls returns the ledger of one tool.
func (s *MCPServer) Calls(tool string) []MCPCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.callsLocked(tool)
}

func (s *MCPServer) callsLocked(tool string) []MCPCall {
	return slices.DeleteFunc(slices.Clone(s.ledger), func(c MCPCall) bool { return c.Tool != tool })
}

// Made answers with the text obj_N.
func Made(_ context.Context, _ *mcp.CallToolRequest, entry MCPCall) (*mcp.CallToolResult, error) {
	return TextResult(fmt.Sprintf("obj_%d", entry.Number)), nil
}

// TextResult returns a result with one block of text.
func TextResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// MCPAgent is a client of the official SDK, connected until its test ends.
type MCPAgent struct {
	*mcp.ClientSession
	t testing.TB
}

// Connect connects to an endpoint, such as g.URL+"/api", as agent "bot" unless a
// header says otherwise. options may be nil.
func Connect(t testing.TB, url string, era Era, options *mcp.ClientOptions, headers ...string) *MCPAgent {
	t.Helper()
	client := &http.Client{Transport: withHeaders(append([]string{As("bot")}, headers...))}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, options).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client}, &mcp.ClientSessionOptions{ProtocolVersion: string(era)})
	if err != nil {
		t.Fatalf("connecting to %s: %v", url, err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return &MCPAgent{session, t}
}

type withHeaders []string

func (headers withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	return Client.Transport.RoundTrip(request)
}

// Args are the arguments of a call.
type Args = map[string]any

// Call calls a tool. It is safe on any goroutine.
func (a *MCPAgent) Call(tool string, args Args) MCPResult {
	return a.Send(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
}

// Send is like Call, but takes a context and all the parameters of a call.
func (a *MCPAgent) Send(ctx context.Context, params *mcp.CallToolParams) MCPResult {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	result, err := a.CallTool(ctx, params)
	return NewMCPResult(a.t, result, err)
}

// ToolNames returns the names that tools/list gives, sorted and joined by spaces.
func (a *MCPAgent) ToolNames() string {
	a.t.Helper()
	var names []string
	for tool, err := range a.Tools(a.t.Context(), nil) {
		if err != nil {
			a.t.Fatalf("listing tools: %v", err)
		}
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// MCPResult is what an agent got for a tools/call.
type MCPResult struct {
	mcp.CallToolResult
	Err error
	// Text is the text of the first content block. Code and Outcome come from the gateway's
	// problem, and are empty if there is none.
	Text, Code, Outcome string
	Replayed            bool

	t testing.TB
}

// NewMCPResult makes an MCPResult from what the SDK's CallTool returned.
func NewMCPResult(t testing.TB, result *mcp.CallToolResult, err error) MCPResult {
	if err != nil {
		return MCPResult{Err: err, t: t}
	}
	r := MCPResult{CallToolResult: *result, Replayed: result.Meta["toolgw/replayed"] == true, t: t}
	if len(result.Content) > 0 {
		if block, ok := result.Content[0].(*mcp.TextContent); ok {
			r.Text = block.Text
		}
	}
	problem, _ := result.Meta["toolgw/problem"].(map[string]any)
	r.Code, _ = problem["code"].(string)
	r.Outcome, _ = problem["outcome"].(string)
	return r
}

func (r MCPResult) want(holds bool, what string) MCPResult {
	r.t.Helper()
	if !holds || r.Err != nil {
		r.t.Fatalf("want %s; got error %v, isError %t, _meta %v, text %.400q", what, r.Err, r.IsError, r.Meta, r.Text)
	}
	return r
}

// WantFresh fails the test unless the result is a success with this text, and not a replay.
func (r MCPResult) WantFresh(text string) MCPResult {
	r.t.Helper()
	return r.want(!r.IsError && !r.Replayed && r.Text == text, "the tool's own "+text)
}

// WantReplay fails the test unless this is a marked replay of a success.
func (r MCPResult) WantReplay(text string) MCPResult {
	r.t.Helper()
	return r.want(!r.IsError && r.Replayed && r.Text == text, "a replay of "+text)
}

// WantProblem fails the test unless the gateway answered with this problem.
func (r MCPResult) WantProblem(code, outcome string) MCPResult {
	r.t.Helper()
	return r.want(r.IsError && r.Code == code && r.Outcome == outcome, "the problem "+code+", "+outcome)
}
