package protocol

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// The headers of the Streamable HTTP transport, in canonical form.
const (
	SessionHeader   = "Mcp-Session-Id"
	VersionHeader   = "Mcp-Protocol-Version"
	MethodHeader    = "Mcp-Method"
	NameHeader      = "Mcp-Name"
	LastEventHeader = "Last-Event-Id"
)

// Revisions that change how messages travel. They sort as text.
const (
	// NoBatches is the first revision without batches.
	NoBatches = "2025-06-18"
	// LastWithSessions is the last revision that begins with initialize.
	LastWithSessions = "2025-11-25"
	// Stateless is the first revision in which each request stands alone.
	Stateless = "2026-07-28"
)

// The names in a stateless request's _meta.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
)

// MetaSubscription names the subscriptions/listen that a message belongs to.
const MetaSubscription = "io.modelcontextprotocol/subscriptionId"

// MetaTask names the task that a message belongs to.
const MetaTask = "io.modelcontextprotocol/related-task"

// Wanted is the parameter in which a subscriptions/listen says what it wants to be notified of. The
// others are its members that name resources and tasks.
const (
	Wanted          = "notifications"
	WantedResources = "resourceSubscriptions"
	WantedTasks     = "taskIds"
)

// The methods that the gateway has to know.
const (
	Initialize   = "initialize"
	Initialized  = "notifications/initialized"
	Discover     = "server/discover"
	ListTools    = "tools/list"
	CallTool     = "tools/call"
	Cancelled    = "notifications/cancelled"
	Progress     = "notifications/progress"
	ToolsChanged = "notifications/tools/list_changed"
	Listen       = "subscriptions/listen"
	GetTask      = "tasks/get"
	TaskResult   = "tasks/result"
	CancelTask   = "tasks/cancel"
	ListTasks    = "tasks/list"
)

// Version returns the revision that a stateless message names, or "".
func (m *Message) Version() string { return m.Params.Object("_meta").Text(MetaVersion) }

// name returns the value that the Mcp-Name header must repeat, and whether the method needs one.
func (m *Message) name() (string, bool) {
	switch m.Method {
	case CallTool, "prompts/get":
		return m.Params.Text("name"), true
	case "resources/read":
		return m.Params.Text("uri"), true
	}
	return "", false
}

// SetHeaders sets the headers that repeat a stateless message's version, method and name.
func (m *Message) SetHeaders(h http.Header) {
	h.Set(VersionHeader, m.Version())
	h.Set(MethodHeader, m.Method)
	h.Del(NameHeader)
	if name, ok := m.name(); ok {
		h.Set(NameHeader, EncodeHeader(name))
	} else if task := m.Params.Text("taskId"); task != "" {
		h.Set(NameHeader, EncodeHeader(task))
	}
}

// CheckHeaders fails if a header disagrees with the message, in any revision, or
// if a stateless request lacks one. mirrored is false for a transport that has no such headers.
func (m *Message) CheckHeaders(h http.Header, mirrored bool) error {
	if m.Method == "" {
		return nil
	}
	version := m.Version()
	required := mirrored && m.IsRequest() && version >= Stateless
	mirrors := [][2]string{{MethodHeader, m.Method}}
	if name, ok := m.name(); ok {
		mirrors = append(mirrors, [2]string{NameHeader, name})
	}
	if version != "" {
		mirrors = append(mirrors, [2]string{VersionHeader, version})
	}
	for _, mirror := range mirrors {
		name, values := mirror[0], h[mirror[0]]
		if values == nil && required {
			return fmt.Errorf("it has no %s header", name)
		}
		if name == NameHeader && len(values) == 1 {
			values = []string{decodeHeader(values[0])}
		}
		if len(values) > 1 || values != nil && values[0] != mirror[1] {
			return fmt.Errorf("its %s header does not agree with its body", name)
		}
	}
	return nil
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeHeader writes text as the value of Mcp-Name or Mcp-Param-*.
func EncodeHeader(text string) string {
	if strings.TrimSpace(text) == text && !strings.HasPrefix(text, encodedPrefix) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

func decodeHeader(value string) string {
	encoded, prefixed := strings.CutPrefix(value, encodedPrefix)
	encoded, suffixed := strings.CutSuffix(encoded, encodedSuffix)
	if decoded, err := base64.StdEncoding.DecodeString(encoded); prefixed && suffixed && err == nil {
		return string(decoded)
	}
	return value
}
