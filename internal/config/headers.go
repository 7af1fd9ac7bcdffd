package config

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// connectionHeaders describe one hop or one message, so only the gateway sets them.
var connectionHeaders = []string{
	"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func validHeaderValue(value string) bool { return httpguts.ValidHeaderFieldValue(value) }

// headerName returns a name in its canonical form.
func (r *resolver) headerName(at origin, name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		r.fail(at, "is not a valid header name")
	}
	return http.CanonicalHeaderKey(name)
}

// settableHeader is headerName for a header that the config has the gateway send.
func (r *resolver) settableHeader(at origin, name string) string {
	name = r.headerName(at, name)
	if slices.Contains(connectionHeaders, name) || strings.HasPrefix(name, "Toolgw-") {
		r.fail(at, "cannot be set: hop-by-hop headers, Content-Length and Toolgw-* are the gateway's own")
	}
	return name
}

func (r *resolver) headers(f named[secret.Text]) map[string]secret.Text {
	headers := map[string]secret.Text{}
	for _, h := range f.value {
		name, value := r.settableHeader(h.origin, h.name), strings.TrimSpace(h.value.Reveal())
		if _, taken := headers[name]; taken {
			r.fail(h.origin, "is set twice; header names ignore case")
		}
		switch {
		case value == "":
			r.fail(h.origin, "is empty")
		case strings.EqualFold(value, "Bearer"), strings.EqualFold(value, "Basic"):
			r.fail(h.origin, "has a scheme and no credential; is its variable empty?")
		case strings.Contains(value, "\u00A0"):
			r.fail(h.origin, "has a no-break space; use a plain one")
		case !validHeaderValue(value):
			r.fail(h.origin, "has a line break or a control character")
		case name == "Host" && !httpguts.ValidHostHeader(value):
			r.fail(h.origin, "must be a host with no scheme or path")
		}
		headers[name] = secret.New(value)
		r.knowHeader(name, value, h.filled)
	}
	return headers
}

// keyHeader refuses a header that something else fills, since a resend is safe
// only if the upstream sees the gateway's key.
func (r *resolver) keyHeader(f field[string], u *Upstream) string {
	if f.value == "" {
		return ""
	}
	name := r.settableHeader(f.origin, f.value)
	if _, fixed := u.Headers[name]; fixed || name == "Host" {
		r.fail(f.origin, "names a header that has a fixed value; it must carry a new key for each action")
	}
	return name
}
