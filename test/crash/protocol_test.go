package crash

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/test/rig"
)

// password is in the args of every call, and upstreamToken in every request to a tool.
const (
	password      = "correct-horse-battery-staple"
	upstreamToken = "upstream-token-0123456789"
)

// action is one intended write, as the ledger, the audit log and an operator see it.
type action struct {
	Tool   string
	Order  string `json:"order"`
	Amount int    `json:"amount"`
	// note is set only while a call is written. Calls that differ in it mean the same write.
	note string
}

// actionOf decodes an action from a call's args. Unreadable args give an action that matches
// none of the scenario's.
func actionOf(tool string, args jsontext.Value) action {
	a := action{Tool: tool}
	_ = json.Unmarshal(args, &a)
	return a
}

func (a action) args() string {
	return fmt.Sprintf(`{"order":%q,"amount":%d,"note":%q,"password":%q}`, a.Order, a.Amount, a.note, password)
}

// effect is an entry in the tool's ledger. The tool's answer to it contains id.
type effect struct {
	action
	id string
}

// answer is what an agent or an operator was told. It is zero if nothing came.
type answer struct {
	callID  string
	code    call.Code
	outcome call.Outcome
	// result is the body of an answer that the agent would take to be the tool's own.
	result string
}

// protocol says how the two tools, refund and wipe, are served and called.
type protocol struct {
	name string
	// upstream, match and undo are parts of the config.
	upstream, match, undo string
	serve                 func(*testing.T) (url string, ledger func() []effect)
	send                  func(g *rig.Gateway, a action, key string, headers ...string) answer
}

const undoArgs = `args: {order: "{{ args.order }}", amount: "{{ args.amount }}"}`

var (
	overHTTP = protocol{"http", "protocol: http", "match: POST /refund", `{request: "POST /wipe", ` + undoArgs + "}", serveHTTP, sendHTTP}
	overMCP  = protocol{"mcp", "protocol: mcp", "effect: write", "{tool: wipe, " + undoArgs + "}", serveMCP, sendMCP}
)

func serveHTTP(t *testing.T) (string, func() []effect) {
	tool := rig.NewTool(t, nil)
	return tool.URL, func() (effects []effect) {
		for _, r := range tool.Effects() {
			effects = append(effects, effect{actionOf(r.URI[1:], []byte(r.Body)), fmt.Sprintf("obj_%d", r.Number)})
		}
		return effects
	}
}

func serveMCP(t *testing.T) (string, func() []effect) {
	server := rig.NewMCPServer(t, rig.Stateless, nil)
	return server.URL, func() (effects []effect) {
		for _, c := range append(server.Calls("refund"), server.Calls("wipe")...) {
			effects = append(effects, effect{actionOf(c.Tool, []byte(c.Arguments)), fmt.Sprintf("obj_%d", c.Number)})
		}
		return effects
	}
}

func sendHTTP(g *rig.Gateway, a action, key string, headers ...string) answer {
	reply := g.Call(http.MethodPost, "/"+a.Tool, a.args(), append(headers, "Idempotency-Key:"+key)...)
	switch {
	case reply.Status/100 == 2: // an agent may act on the status alone
		return answer{callID: reply.CallID(), outcome: call.Done, result: reply.Body}
	case reply.Err != nil:
		return answer{}
	default:
		return answer{callID: reply.CallID(), code: reply.Problem.Code, outcome: reply.Problem.Outcome}
	}
}

// sendMCP writes the request by hand, because a session of the SDK's client ends when its
// gateway dies.
func sendMCP(g *rig.Gateway, a action, key string, headers ...string) answer {
	meta := `"io.modelcontextprotocol/protocolVersion":"` + string(rig.Stateless) + `","io.modelcontextprotocol/clientCapabilities":{}`
	if key != "" {
		meta += fmt.Sprintf(`,"toolgw/idempotency-key":%q`, key)
	}
	request := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{%s}}}`, a.Tool, a.args(), meta)
	reply := g.Call(http.MethodPost, "", request, append(headers, "Accept: application/json, text/event-stream",
		"Mcp-Protocol-Version: "+string(rig.Stateless), "Mcp-Method: tools/call", "Mcp-Name: "+a.Tool)...)

	for line := range strings.Lines(reply.Body) {
		var message struct {
			Result *struct {
				IsError bool `json:"isError"`
				Meta    struct {
					Problem httpio.ProblemBody `json:"toolgw/problem"`
				} `json:"_meta"`
			} `json:"result"`
		}
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &message) != nil || message.Result == nil {
			continue
		}
		if problem := message.Result.Meta.Problem; message.Result.IsError {
			return answer{callID: reply.CallID(), code: problem.Code, outcome: problem.Outcome}
		}
		return answer{callID: reply.CallID(), outcome: call.Done, result: line}
	}
	return answer{}
}
