package upstream

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/stdio"
)

// SetOwner says in a request's headers whose it is, if the endpoint is a command:
// no two owners share a process.
func (e *Endpoint) SetOwner(h http.Header, owner string) {
	if e.command != nil {
		h.Set(stdio.OwnerHeader, owner)
		h.Del(stdio.KeepHeader)
	}
}

// IsCommand reports whether the gateway itself runs the endpoint's server.
func (e *Endpoint) IsCommand() bool { return e.command != nil }

// KeepProcess says in the headers of a request for a command that its session is open,
// however long it stays silent.
func KeepProcess(h http.Header) { h.Set(stdio.KeepHeader, "true") }
