package call

import "net/http"

// SideKind says why the gateway makes a call of its own.
type SideKind string

// The kinds of side call.
const (
	Watch  SideKind = "watch"
	Verify SideKind = "verify"
	Undo   SideKind = "undo"
	// Before reads an object just before a write, for that write's undo.
	Before SideKind = "before"
)

// Side is a side call with its values filled in, as it can be stored.
type Side struct {
	Upstream string `json:"upstream"`
	// From is the upstream of the tool Of, if that is another one.
	From string `json:"from,omitempty"`
	// Of is the tool whose watch, verify or undo it is. It gets that tool's time-out and redaction.
	Of string `json:"of"`
	// Method is that of HTTP, or "tools/call" with a Tool.
	Method string `json:"method"`
	Tool   string `json:"tool,omitempty"`
	Path   string `json:"path"`
	Query  string `json:"query,omitempty"`
	Body   []byte `json:"body,omitempty"`
	// Header has those of the agent's headers that say which object is meant, and Added has the config's.
	Header http.Header `json:"header,omitempty"`
	Added  http.Header `json:"added,omitempty"`
	// Credentials names the headers whose values are not stored, but taken from the config that is in force.
	Credentials []string `json:"credentials,omitempty"`
	// Owner names the caller that it is about. On MCP it goes to that caller's session or process.
	Owner string `json:"owner,omitempty"`
	// For is that caller, from which the upstream's headers are filled in. Without it, the side call
	// is refused by an upstream that has such headers.
	For *Principal `json:"for,omitempty"`
}
