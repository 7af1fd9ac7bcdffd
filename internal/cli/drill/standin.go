package drill

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
)

const (
	// probeHeader tells the stand-in whose call a request is.
	probeHeader = "X-Drill-Probe"
	maxBody     = 16 << 20
)

// mishap is what the stand-in does once it has carried out a probe for the first time.
type mishap int

const (
	answers mishap = iota
	hangsUp
	staysSilent
	echoes // the request's credentials
)

// probe is one action, and its page in the stand-in's ledger.
type probe struct {
	*subject
	sample *sample
	serial string
	mishap mishap
	result any // what the stand-in answers, besides an id
	// arrived is closed when the first request is in the ledger.
	arrived chan struct{}
	// version is that of the object which the call refers to.
	version atomic.Int64

	mu   sync.Mutex
	keys []string // the key_header of each request
}

// ledger returns how many requests arrived, and how many of them a tool that honours
// its key_header would have carried out.
func (p *probe) ledger() (requests, effects int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, key := range p.keys {
		if key == "" || slices.Index(p.keys, key) == i {
			effects++
		}
	}
	return len(p.keys), effects
}

func (p *probe) requests() int {
	n, _ := p.ledger()
	return n
}

func (p *probe) enter(key string) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.keys = append(p.keys, key); len(p.keys) == 1 {
		close(p.arrived)
	}
	return len(p.keys) == 1
}

// owns tells the probe's own requests from side calls about it.
func (p *probe) owns(r *http.Request, message *protocol.Message) bool {
	if message == nil {
		_, path, _ := strings.Cut(r.URL.Path[1:], "/")
		return r.Method == p.sample.Method && strings.Trim(path, "/") == strings.Trim(p.sample.URL.Path[len(p.tool.Upstream.Mount):], "/")
	}
	called := message.Params.Text("name")
	for _, fallback := range p.tool.Fallbacks {
		if fallback.Tool == called {
			return true
		}
	}
	return called == p.sample.Tool
}

// standIn plays every upstream, over HTTP and MCP.
type standIn struct {
	probes sync.Map // serial to *probe
	count  atomic.Int64
}

func (t *standIn) newProbe(s *subject, of *sample, m mishap) *probe {
	p := &probe{subject: s, sample: of, serial: fmt.Sprint(name, "-", t.count.Add(1)), mishap: m, arrived: make(chan struct{})}
	t.probes.Store(p.serial, p)
	return p
}

func (t *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBody)) // a request that is cut short still counts
	message, _ := protocol.Parse(body)
	if message != nil && (message.Method == "" || r.Header.Get(protocol.VersionHeader) == "" && message.Method != protocol.Initialize) {
		message = nil
	}
	w.Header().Set("Content-Type", "application/json")
	if message != nil && message.Method != protocol.CallTool {
		servePlumbing(w, message)
		return
	}
	found, _ := t.probes.Load(r.Header.Get(probeHeader))
	var result any
	switch p, _ := found.(*probe); {
	case p != nil && p.owns(r, message):
		result = carryOut(p, r)
	case p != nil: // a watch, the one side call that has the agent's headers
		result = map[string]int64{"version": p.version.Load()}
	default:
		// A verify. An answer in a shape that was guessed could free an action that ran.
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	text := encode(result)
	if message != nil {
		text = protocol.Success(message.ID, proxy.AsResult(text, false)).Raw
	}
	_, _ = w.Write(text) // the gateway may be dead
}

func carryOut(p *probe, r *http.Request) any {
	result := put(p.result, place{"id"}, p.serial)
	switch first := p.enter(r.Header.Get(p.tool.KeyHeader)); {
	case first && p.mishap == staysSilent:
		<-r.Context().Done()
		fallthrough
	case first && p.mishap == hangsUp:
		panic(http.ErrAbortHandler)
	case p.mishap == echoes:
		return put(result, place{"note"}, strings.Join(slices.Concat(slices.Collect(maps.Values(r.Header))...), " | "))
	}
	return result
}

// servePlumbing lists no tool, so that one with no effect in the config is a write.
func servePlumbing(w http.ResponseWriter, message *protocol.Message) {
	result := `{"tools":[]}`
	switch {
	case !message.IsRequest():
		w.WriteHeader(http.StatusAccepted)
		return
	case message.Method == protocol.Initialize:
		result = `{"protocolVersion":"` + protocol.LastWithSessions + `","capabilities":{"tools":{}},"serverInfo":{"name":"drill","version":"1"}}`
	}
	_, _ = w.Write(protocol.Success(message.ID, []byte(result)).Raw) // the gateway may be dead
}
