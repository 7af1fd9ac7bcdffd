package upstream

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/stdio"
)

// SetOwner names the caller in the headers of a request for a command, so that no two callers
// share a process. For any other endpoint it does nothing.
func (e *Endpoint) SetOwner(h http.Header, owner string) {
	if e.command != nil {
		h.Set(stdio.OwnerHeader, owner)
		h.Del(stdio.KeepHeader)
	}
}

// IsCommand reports whether the gateway itself runs the endpoint's server.
func (e *Endpoint) IsCommand() bool { return e.command != nil }

// KeepProcess sets the header of an initialize request that keeps a command's process running
// for up to a day, even if its session is silent.
func KeepProcess(h http.Header) { h.Set(stdio.KeepHeader, "true") }
