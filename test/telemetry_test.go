package test

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/toolgw/toolgw/test/rig"
)

const (
	agentTraceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	agentSpanID      = "00f067aa0ba902b7"
	agentTraceparent = "00-" + agentTraceID + "-" + agentSpanID + "-01"
)

// otlpReceiver is a collector that keeps what it is sent.
type otlpReceiver struct {
	collect.UnimplementedTraceServiceServer
	env []string

	mu    sync.Mutex
	raw   []byte
	spans []*otlp.Span
}

func newOTLPReceiver(t *testing.T, protocol string) *otlpReceiver {
	c := &otlpReceiver{}
	var url string
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		collect.RegisterTraceServiceServer(server, c)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		url = "http://" + listener.Addr().String()
	} else {
		url = rig.NewTool(t, func(_ http.ResponseWriter, r *http.Request, entry rig.Request) {
			var request collect.ExportTraceServiceRequest
			err := proto.Unmarshal([]byte(entry.Body), &request)
			if err != nil || entry.URI != "/v1/traces" || r.Header.Get("X-Tenant") != "blue" {
				t.Errorf("an export to %s with %v: %v", entry.URI, r.Header, err)
			}
			_, _ = c.Export(r.Context(), &request)
		}).URL
	}
	c.env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + url, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_HEADERS=x-tenant=blue",
		"OTEL_SERVICE_NAME=edge-7", "OTEL_BSP_SCHEDULE_DELAY=600000", // so only the exit sends spans
	}
	return c
}

func (c *otlpReceiver) Export(_ context.Context, r *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range r.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	var err error
	c.raw, err = proto.MarshalOptions{}.MarshalAppend(c.raw, r)
	return &collect.ExportTraceServiceResponse{}, err
}

func (c *otlpReceiver) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.raw)
}

// below returns the n spans of a kind that have this parent in the agent's trace.
func (c *otlpReceiver) below(t *testing.T, parent string, kind otlp.Span_SpanKind, n int) (found []*otlp.Span) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.spans {
		if hex.EncodeToString(s.GetTraceId()) == agentTraceID && hex.EncodeToString(s.GetParentSpanId()) == parent && s.GetKind() == kind {
			found = append(found, s)
		}
	}
	if len(found) != n {
		t.Fatalf("%d spans of %v below %s, want %d, in %v", len(found), kind, parent, n, c.spans)
	}
	return found
}

// attempts returns the agent's one call and its n attempts.
func (c *otlpReceiver) attempts(t *testing.T, n int) (*otlp.Span, []*otlp.Span) {
	t.Helper()
	call := c.below(t, agentSpanID, otlp.Span_SPAN_KIND_SERVER, 1)[0]
	return call, c.below(t, hex.EncodeToString(call.GetSpanId()), otlp.Span_SPAN_KIND_CLIENT, n)
}

func traceparentOf(s *otlp.Span) string {
	return fmt.Sprintf("00-%x-%x-01", s.GetTraceId(), s.GetSpanId())
}

func startTraced(t *testing.T, c rig.Config, env ...string) *rig.Gateway {
	g := rig.New(t, "--config", "toolgw.yaml")
	g.Env = env
	g.Configure(c)
	g.Start()
	return g
}

func TestTraceOfACall(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			collector := newOTLPReceiver(t, protocol)
			tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
				rig.JSON(map[int]int{1: 503, 2: 201}[entry.Number], `{"echo":"planted-upstream-credential"}`)(w, r, entry)
			})
			g := startTraced(t, rig.Config{URL: tool.URL, Upstream: `not_run_on: [503], headers: {X-Api-Key: planted-upstream-credential},
				tools: {refund: {match: "POST /refunds/{id}"}}`}, collector.env...)
			const path, body = "/refunds/planted-path?token=planted-query", `{"password":"planted-password"}`
			const run = "Toolgw-Run: planted-password planted-upstream-credential"

			first := g.Call("POST", path, body, run, "Traceparent: "+agentTraceparent, "Tracestate: a=planted-state").WantFresh(201)
			g.Call("POST", path, body, run, "Traceparent: 00-"+strings.Repeat("a", 32)+"-"+agentSpanID+"-01").WantReplayOf(first)
			g.Call("POST", path, body, run, "Traceparent: nonsense").WantReplayOf(first)
			g.Call("POST", path, body, "Authorization: Bearer planted-token").WantProblem(401, "unauthenticated")
			g.Call("GET", "/planted-path", "", "Toolgw-Run: \xff").WantProblem(403, "denied")
			metrics := scrapeMetrics(t, g)
			rig.Equal(t, "the exit code", g.Stop(syscall.SIGTERM), 0)

			tool.WantEffects(2)
			call, attempts := collector.attempts(t, 2)
			rig.Equal(t, "the span's name", call.GetName(), "api refund")
			rig.Equal(t, "the span names its call", strings.Contains(call.String(), first.CallID()), true)
			rig.Equal(t, "the first attempt", attempts[0].GetStatus().GetCode(), otlp.Status_STATUS_CODE_ERROR)
			rig.Equal(t, "the call", call.GetStatus().GetCode(), otlp.Status_STATUS_CODE_UNSET)
			for i, request := range tool.Requests() {
				rig.Equal(t, "the tool's traceparent", request.Header.Get("Traceparent"), traceparentOf(attempts[i]))
				rig.Equal(t, "the tool's tracestate", request.Header.Get("Tracestate"), "a=planted-state")
			}
			for _, want := range []string{"edge-7", "replayed", "unauthenticated", "denied"} {
				rig.Equal(t, "the traces hold "+want, strings.Contains(collector.text(), want), true)
			}
			if all := metrics + collector.text(); strings.Contains(all, "planted") {
				t.Errorf("a secret is in the metrics or the traces: %q", all[strings.Index(all, "planted"):])
			}
		})
	}
}

func TestTraceFromMCPMeta(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		collector, server, got := newOTLPReceiver(t, "http/protobuf"), rig.NewMCPServer(t, era, nil), make(chan string, 2)
		server.Add(&mcp.Tool{Name: "chosen_name"}, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			got <- fmt.Sprint(r.Params.Meta["traceparent"])
			return rig.Made(ctx, r, entry)
		})
		g := startTraced(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp"}, collector.env...)
		agent := rig.Connect(t, g.URL+"/api", era, nil)
		agent.Send(t.Context(), &mcp.CallToolParams{Name: "chosen_name", Meta: mcp.Meta{"traceparent": agentTraceparent}})
		agent.Call("chosen_name", rig.Args{})
		rig.Equal(t, "calls at the server", len(server.Calls("chosen_name")), 1)
		metrics := awaitMetrics(t, g, `toolgw_duplicates_stopped_total{tool="(unlisted)",upstream="api"} 1`)
		rig.Equal(t, "the metrics hold a name that the agent chose", strings.Contains(metrics, "chosen_name"), false)
		g.Stop(syscall.SIGTERM)

		_, attempts := collector.attempts(t, 1)
		rig.Equal(t, "the server's traceparent", rig.Receive(t, "the call", got), traceparentOf(attempts[0]))
	})
}

func TestTraceparentIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ top, disabled string }{"tracing off": {"", "true"}, "observe mode": {"mode: observe", "false"}} {
		t.Run(name, func(t *testing.T) {
			collector, tool := newOTLPReceiver(t, "http/protobuf"), rig.NewTool(t, nil)
			g := startTraced(t, rig.Config{URL: tool.URL, Top: c.top}, append(collector.env, "OTEL_SDK_DISABLED="+c.disabled)...)
			g.Call("POST", "/refunds", "{}", "Traceparent: "+agentTraceparent).WantFresh(201)
			g.Stop(syscall.SIGTERM)
			rig.Equal(t, "the tool's traceparent", tool.Requests()[0].Header.Get("Traceparent"), agentTraceparent)
			rig.Equal(t, "no span was sent", collector.text() == "", c.disabled == "true")
		})
	}
}

func TestTraceCollectorThatHangsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	never, _ := rig.Held(t)
	collector, tool := rig.NewTool(t, never), rig.NewTool(t, nil)
	g := startTraced(t, rig.Config{URL: tool.URL}, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_BSP_MAX_QUEUE_SIZE=2",
		"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1", "OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_EXPORTER_OTLP_TIMEOUT=600000")
	g.Call("GET", "/orders", "").WantFresh(200)
	collector.AwaitRequests(1)
	for range 20 {
		g.Call("GET", "/orders", "").WantFresh(200)
	}
	rig.Equal(t, "the exit code", g.Stop(syscall.SIGTERM), 0)
}
