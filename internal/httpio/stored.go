package httpio

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// AdmitStored is Admit for a stored call, whose envelope was checked when it came. It applies what the config
// now says about the upstream's headers and query.
func AdmitStored(r *http.Request, c *call.Call, upstream *config.Upstream) *call.Problem {
	setForwarded(r, c, upstream)
	c.Traits = upstream.Traits(c)
	_, problem := upstream.CallerHeaders.Fill(c)
	return problem
}
