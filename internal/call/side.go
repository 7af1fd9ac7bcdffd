package call

import "net/http"

// SideKind says why the gateway makes a call of its own.
type SideKind string

// The kinds of side call.
const (
	Watch  SideKind = "watch"
	Verify SideKind = "verify"
	Undo   SideKind = "undo"
)

// Side is a side call with its values filled in, as it can be stored.
type Side struct {
	Upstream string `json:"upstream"`
	// Of is the tool whose settings it follows.
	Of string `json:"of"`
	// Method is that of HTTP, or "tools/call" with a Tool.
	Method string      `json:"method"`
	Tool   string      `json:"tool,omitempty"`
	Path   string      `json:"path"`
	Query  string      `json:"query,omitempty"`
	Header http.Header `json:"header,omitempty"`
	Body   []byte      `json:"body,omitempty"`
	// Owner names the caller whose MCP session or process it belongs in.
	Owner string `json:"owner,omitempty"`
}
