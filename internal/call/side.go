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
	// Of is the tool whose watch, verify or undo it is. It gets that tool's time-out and redaction.
	Of string `json:"of"`
	// Method is that of HTTP, or "tools/call" with a Tool.
	Method string      `json:"method"`
	Tool   string      `json:"tool,omitempty"`
	Path   string      `json:"path"`
	Query  string      `json:"query,omitempty"`
	Header http.Header `json:"header,omitempty"`
	Body   []byte      `json:"body,omitempty"`
	// Owner names the caller that it is about. On MCP it goes to that caller's session or process.
	Owner string `json:"owner,omitempty"`
}
