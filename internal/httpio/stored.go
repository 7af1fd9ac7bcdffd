package httpio

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/egress"
)

// Peer returns the RemoteAddr to store with a request. It shows a local agent as such, even if that used a socket file.
func Peer(r *http.Request) string {
	if egress.IsLocal(r) {
		return "127.0.0.1:0"
	}
	return r.RemoteAddr
}

// AdmitStored is Admit for a stored call, whose envelope was checked when it came. It applies what the config
// now says about the upstream's headers and query.
func AdmitStored(r *http.Request, c *call.Call, upstream *config.Upstream) *call.Problem {
	setForwarded(r, c, upstream)
	c.Traits = upstream.Traits(c)
	_, problem := upstream.CallerHeaders.Fill(c)
	return problem
}
