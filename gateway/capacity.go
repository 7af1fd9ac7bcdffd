package gateway

import (
	"net/http"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/wire"
)

// serveUpstream gives a request to its upstream's adapter, and counts the bytes that
// are held for it.
func (g *Gateway) serveUpstream(w http.ResponseWriter, r *http.Request, s *snapshot, upstream *config.Upstream, path string) {
	meter := wire.NewMeter(w, s.Capacity.Share(s.Config, upstream))
	defer meter.Release()
	if upstream.MCP != nil {
		g.mcp.Serve(meter, r, &s.Pipeline, upstream, path)
	} else {
		httptool.Serve(meter, r, &s.Pipeline, upstream, path)
	}
}
