package upstream

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/stdio"
)

// SetOwner says in a request's headers whose it is, if the endpoint is a command:
// each owner has a process of its own, and so do the requests that name none.
func (e *Endpoint) SetOwner(h http.Header, owner string) {
	if e.command != nil {
		h.Set(stdio.OwnerHeader, owner)
	}
}
