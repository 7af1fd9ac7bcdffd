package delivery

import (
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// Call is an agent's request as it is stored. It holds no credential. It is read again under the config that is in
// force when it is sent, so it has nothing that a config has worked out.
type Call struct {
	Caller call.StoredCaller `json:"caller"`
	Run    string            `json:"run,omitempty"`
	Model  string            `json:"model,omitempty"`
	Reason string            `json:"reason,omitempty"`
	Key    string            `json:"key,omitempty"`
	Repeat string            `json:"repeat,omitempty"`

	Upstream string `json:"upstream"`
	// Via and ViaTool are as in call.Call.
	Via     string `json:"via,omitempty"`
	ViaTool string `json:"via_tool,omitempty"`
	// Query and Header are bytes, because they need not be UTF-8.
	Query  []byte              `json:"query,omitempty"`
	Header map[string][][]byte `json:"header,omitempty"`

	// The protocol's adapter fills in the rest.

	// MCP is set for a tools/call. Body is then its params, and Transport has its Mcp-Param-* headers.
	MCP       bool        `json:"mcp,omitzero"`
	Transport http.Header `json:"transport,omitempty"`
	Method    string      `json:"method,omitempty"`
	// Path is the part below the mount, and on MCP that of an unlisted host's server. It and Body are as they came.
	Path string `json:"path,omitempty"`
	Body []byte `json:"body,omitempty"`
	Host string `json:"host,omitempty"`
	// Peer is the agent's address. Only an agent on the gateway's own machine may reach an unlisted host there.
	Peer string `json:"peer,omitempty"`
	// ProxyOrigin and ProxyBase are set if it came through the forward proxy, and are as in httpio.Proxied.
	ProxyOrigin string `json:"proxy_origin,omitempty"`
	ProxyBase   string `json:"proxy_base,omitempty"`
}

// NewCall returns the part of a stored call that is the same in every protocol.
func NewCall(c *call.Call, caller call.StoredCaller) *Call {
	header := make(map[string][][]byte, len(c.Header))
	for name, values := range c.Header {
		for _, value := range values {
			header[name] = append(header[name], []byte(value))
		}
	}
	return &Call{
		Caller: caller, Run: c.Run, Model: c.Model, Reason: c.Reason, Key: c.Key, Repeat: c.Repeat,
		Upstream: c.Upstream, Via: c.Via, ViaTool: c.ViaTool, Query: []byte(c.Query), Header: header,
	}
}

// Restore returns a new call of the same caller, for an adapter to read the rest into. It names no launch, so it is
// neither fenced by a later one nor given an earlier one's answer.
func (s *Call) Restore() *call.Call {
	header := make(http.Header, len(s.Header))
	for name, values := range s.Header {
		for _, value := range values {
			header[name] = append(header[name], string(value))
		}
	}
	return &call.Call{
		ID: call.NewID("call"), Time: time.Now(), Credential: call.Credential{Stored: &s.Caller},
		Run: s.Run, Model: s.Model, Reason: s.Reason, Key: s.Key, Repeat: s.Repeat,
		Upstream: s.Upstream, Via: s.Via, ViaTool: s.ViaTool, Method: s.Method, Query: string(s.Query), Header: header,
	}
}
