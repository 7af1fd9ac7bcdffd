// Package httpio is what the HTTP and MCP adapters share on the agent's side: checking a
// request's envelope, reading its body within the limits, the gateway's own headers, and writing
// streams and problems.
package httpio

import (
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// The gateway's own headers.
const (
	TokenHeader     = "Toolgw-Token"
	RunHeader       = "Toolgw-Run"
	LaunchHeader    = "Toolgw-Launch"
	ModelHeader     = "Toolgw-Model"
	ReasonHeader    = "Toolgw-Reason"
	RepeatHeader    = "Toolgw-Repeat"
	CallIDHeader    = "Toolgw-Call-Id"
	OutcomeHeader   = "Toolgw-Outcome"
	FallbackHeader  = "Toolgw-Fallback"
	RecoveredHeader = "Toolgw-Recovered"
	ReplayedHeader  = "Idempotent-Replayed"
)

// strip removes the hop-by-hop headers, and the gateway's own.
func strip(h http.Header) {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			h.Del(textproto.TrimString(name))
		}
	}
	for name := range h {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
			"Transfer-Encoding", "Upgrade":
			delete(h, name)
		default:
			if strings.HasPrefix(name, "Toolgw-") {
				delete(h, name)
			}
		}
	}
}

// CleanResponse removes what must not pass from an upstream to an agent.
func CleanResponse(h http.Header) { strip(h) }

// CopyHeader adds a tool's headers to those that the gateway has set.
func CopyHeader(w http.ResponseWriter, from http.Header) {
	to := w.Header()
	for name, values := range from {
		switch {
		case name == "Access-Control-Allow-Credentials" && to["Access-Control-Allow-Origin"] != nil: // ServeCORS has decided
		case to[name] == nil:
			to[name] = values
		case name == "Vary", name == "Access-Control-Expose-Headers":
			to[name] = append(to[name], values...)
		}
	}
	if to["Content-Type"] == nil {
		to["Content-Type"] = nil // without this entry, net/http guesses a type
	}
}

// Mark sets the headers that tell the agent whether an answer is a replay, is recovered or is a
// fallback, and what a write's outcome is.
func Mark(h http.Header, c *call.Call, a call.Answer) {
	if a.Replayed {
		h.Set(ReplayedHeader, "true")
	}
	if a.Recovered() {
		h.Set(RecoveredHeader, "true")
	}
	if a.Fallback != "" {
		h.Set(FallbackHeader, string(a.Fallback))
	}
	if a.Outcome != "" && c.Effect != call.Read {
		h.Set(OutcomeHeader, string(a.Outcome))
	}
}

// MediaType returns the Content-Type in lower case and without parameters.
func MediaType(h http.Header) string {
	mediaType, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// RetryAfter returns the wait that a response asks for, or zero.
func RetryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(value); err == nil {
		return max(time.Until(when), 0)
	}
	return 0
}
