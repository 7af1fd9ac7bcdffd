package config

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// connectionHeaders describe one hop or one message, so only the gateway sets them.
var connectionHeaders = []string{
	"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func validHeaderValue(value string) bool { return httpguts.ValidHeaderFieldValue(value) }

// headerName checks a header's name, and returns it in canonical form.
func headerName(r *report, at origin, name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		r.fail(at, "is not a valid header name")
	}
	return http.CanonicalHeaderKey(name)
}

// settableHeader is headerName for a header that the gateway will send. It also
// refuses the headers that only the gateway may set.
func settableHeader(r *report, at origin, name string) string {
	name = headerName(r, at, name)
	if slices.Contains(connectionHeaders, name) || strings.HasPrefix(name, "Toolgw-") {
		r.fail(at, "cannot be set: hop-by-hop headers, Content-Length and Toolgw-* are the gateway's own")
	}
	return name
}
