package gateway

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool"
)

// serveUpstream gives a request to its upstream's adapter, and counts the bytes that
// are held for it.
func (g *Gateway) serveUpstream(w http.ResponseWriter, r *http.Request, s *snapshot, upstream *config.Upstream, path string) {
	meter := httpio.NewMeter(w, s.Capacity.Share(s.Config, upstream))
	defer meter.Release()
	if upstream.MCP != nil {
		g.mcp.Serve(meter, r, &s.Pipeline, upstream, path)
	} else {
		httptool.Serve(meter, r, &s.Pipeline, upstream, path)
	}
}
