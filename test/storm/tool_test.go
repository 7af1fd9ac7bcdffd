package storm

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// callHeader carries the storm's name for a call to the tool and into the audit log.
// The gateway ignores it when it compares calls.
const callHeader = "x-request-id"

// longestWork is how long the tool may take to answer after an effect.
const longestWork = 30 * time.Millisecond

// tool is an HTTP API and an MCP server that performs every write it gets, apart from probes and those that it is away for.
// The history is its ledger.
type tool struct {
	url      string
	history  *history
	receipts atomic.Int64
	// holds has a channel for each gateway. A fault sends a release channel on it, and the
	// tool then delays the answer to that gateway's next write until the release channel is
	// closed.
	holds map[string]chan chan struct{}
	// Each value sent on resets makes the tool reset one connection, after the effect and
	// before the answer.
	resets chan struct{}
	// away has the names of the actions to which the tool says to wait.
	away sync.Map

	mu   sync.Mutex
	kept map[string]keptAnswer // by action
}

type keptAnswer struct {
	ran      chan string
	released chan struct{}
}

type arguments struct {
	Action string `json:"action"`
	Object string `json:"object"`
}

func startTool(t *testing.T, h *history) *tool {
	tool := &tool{history: h, holds: map[string]chan chan struct{}{}, resets: make(chan struct{}), kept: map[string]keptAnswer{}}
	for _, name := range gatewayNames {
		tool.holds[name] = make(chan chan struct{})
	}
	server := httptest.NewServer(tool)
	t.Cleanup(server.Close)
	tool.url = server.URL
	return tool
}

func (tool *tool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		arguments
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Arguments arguments `json:"arguments"`
		} `json:"params"`
	}
	err := json.UnmarshalRead(r.Body, &body)
	if body.Method == protocol.Discover { // The gateway asks this of a server whose calls it may queue.
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","supportedVersions":[%q],"capabilities":{"tools":{}}}}`, body.ID, protocol.Stateless)
		return
	}
	action := body.Action + body.Params.Arguments.Action
	if err != nil || action == "" || strings.HasPrefix(action, probePrefix) {
		http.Error(w, "no action", http.StatusBadRequest)
		return
	}
	if _, away := tool.away.Load(action); away {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	name, receipt := r.Header.Get(callHeader), fmt.Sprintf("receipt_%d", tool.receipts.Add(1))
	tool.history.add(event{Type: effected, Action: action, Call: name, Receipt: receipt})

	tool.awaitRelease(action, name)
	select {
	case <-tool.resets:
		reset(w)
		return
	case release := <-tool.holds[gatewayOf(name)]:
		<-release
	default:
		time.Sleep(rand.N(longestWork))
	}
	w.Header().Set("Content-Type", "application/json")
	answer := fmt.Sprintf(`{"id":%q}`, receipt)
	if body.ID != nil {
		answer = fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":%q}]}}`, body.ID, receipt)
	}
	_, _ = w.Write([]byte(answer)) // the gateway may be dead
}

// keepAnswer makes the tool perform an action's calls, but not answer them before release is called.
// Until then, ran gets the name of each.
func (tool *tool) keepAnswer(action string) (ran <-chan string, release func()) {
	kept := keptAnswer{make(chan string), make(chan struct{})}
	tool.mu.Lock()
	defer tool.mu.Unlock()
	tool.kept[action] = kept
	return kept.ran, func() { close(kept.released) }
}

func (tool *tool) awaitRelease(action, callName string) {
	tool.mu.Lock()
	kept, found := tool.kept[action]
	tool.mu.Unlock()
	if !found {
		return
	}
	select {
	case kept.ran <- callName:
		<-kept.released
	case <-kept.released:
	}
}

func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}
