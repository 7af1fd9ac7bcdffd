//go:build resume

package resume

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// services are all that an agent calls in one run. They listen on loopback, and none of them
// deduplicates.
type services struct {
	ledger ledger
	// launch is the latest launch, which says where answers are held back.
	launch atomic.Pointer[launch]
	// traces counts the uploads of traces.
	traces atomic.Int32

	modelURL, apiURL, mcpURL, tracesURL string
	// deadEnd is a proxy that fails the test. It is the gateway's way to every host but loopback.
	deadEnd string
	// certificate is a file with the certificate of those that serve HTTPS.
	certificate string
}

func startServices(t *testing.T) *services {
	s := &services{certificate: filepath.Join(t.TempDir(), "services.pem")}
	start := func(handler http.Handler, listen func(*httptest.Server)) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.Config.ErrorLog = log.New(io.Discard, "", 0) // Killed clients break their handshakes.
		listen(server)
		t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
		return server
	}
	plain, secure := (*httptest.Server).Start, (*httptest.Server).StartTLS

	models := http.NewServeMux()
	models.Handle("POST /v1/chat/completions", s.model(chatCompletion))
	models.Handle("POST /v1/responses", s.model(responseStream))
	models.Handle("POST /v1/messages", s.model(messageStream))
	model := start(models, secure)
	s.modelURL = model.URL + "/v1"
	s.apiURL = start(s.api(), plain).URL
	s.mcpURL = start(s.mcp(), secure).URL + "/mcp"
	s.tracesURL = start(http.HandlerFunc(s.takeTrace), secure).URL
	s.deadEnd = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the agent called %s, which is none of the test's servers", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}), plain).URL

	// All servers of package httptest have the same certificate.
	must(t, os.WriteFile(s.certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw}), 0o600))
	return s
}

func result(e entry) string { return fmt.Sprintf(`{"claim":%q,"receipt":%q}`, claim, e.receipt()) }

// api serves the tools as an HTTP API.
func (s *services) api() http.Handler {
	mux := http.NewServeMux()
	for route, tool := range map[string]string{
		"GET /claims/{id}": "read_claim", "GET /claims/{id}/fraud": "check_fraud",
		"POST /payouts": "pay", "POST /letters": "send_letter", "PATCH /claims/{id}": "close_claim",
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			e := s.ledger.add(tool)
			s.deliver(w, e, halved("application/json", result(e)))
		})
	}
	return mux
}

// mcp serves the same tools with the official SDK. Its sessions have a new id in each launch.
func (s *services) mcp() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "claims-office", Version: "1"}, nil)
	for _, tool := range slices.Concat(task[1], writes) {
		server.AddTool(&mcp.Tool{
			Name: tool, InputSchema: map[string]string{"type": "object"},
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: !slices.Contains(writes, tool)},
		}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: result(s.ledger.add(tool))}}}, nil
		})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			handler.ServeHTTP(w, r)
			return
		}
		recorded := httptest.NewRecorder()
		handler.ServeHTTP(recorded, r)
		maps.Copy(w.Header(), recorded.Header())
		body := recorded.Body.String()
		for _, e := range s.ledger.all() {
			if strings.Contains(body, e.receipt()) {
				s.deliver(w, e, halved(eventStream, body))
				return
			}
		}
		w.WriteHeader(recorded.Code)
		_, _ = io.WriteString(w, body)
	})
}

// takeTrace stands in for LangSmith, whose client asks for /info and then uploads.
func (s *services) takeTrace(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil && r.Method == http.MethodPost {
		s.traces.Add(1)
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "{}")
}

const eventStream = "text/event-stream"

// An answer is sent in two parts, so that an agent can be killed between them.
type answer struct{ contentType, first, rest string }

func halved(contentType, body string) answer {
	return answer{contentType, body[:len(body)/2], body[len(body)/2:]}
}

// deliver sends an answer. If the agent is to be killed before it has all of it, the remainder is
// sent once the agent is dead.
func (s *services) deliver(w http.ResponseWriter, e entry, a answer) {
	l, n := s.launch.Load(), roundOf(e.step)
	send := func(part string) {
		_, _ = io.WriteString(w, part) // The gateway may have hung up.
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set("Content-Type", a.contentType)
	firstOfTwo := len(task[n]) == 2 && e.step == task[n][0]
	switch {
	case n > l.kill.round, l.kill == point{n, waiting}, l.kill == point{n, midway} && firstOfTwo:
		<-l.dead
	case firstOfTwo:
		// Parallel calls end in the reverse of their order, which a replay need not do.
		l.awaitOutput("[" + task[n][1] + " ")
	}
	send(a.first)
	if l.kill == (point{n, midway}) && len(task[n]) == 1 {
		l.halfSent.Store(true)
		<-l.dead
	}
	send(a.rest)
}
