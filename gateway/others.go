package gateway

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/egress"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/redisstore"
)

// serveOther answers a proxied request that no listed upstream takes, under `others: guard`.
func (g *Gateway) serveOther(w http.ResponseWriter, r *http.Request, p *pipeline.Pipeline, path string) {
	name := config.OtherName(r.URL)
	r = r.WithContext(r.Context()) // a copy, whose Body may be replaced
	api, server := p.Config.Upstream(name), p.Config.MCPServer(name, path)
	switch _, err := route.Split(path); {
	case err != nil, server == nil: // the HTTP adapter refuses such a path, as one with a dot segment
		httptool.Serve(w, r, p, api, path)
	case proxy.Recognize(w, r, p.Config.Requests.ReadTimeout):
		g.mcp.Serve(w, r, p, server, "")
	default:
		httptool.ServeOther(w, r, p, api, path, func(answer *httpio.OpenAnswer) { g.mcp.TakeOver(w, r, p, server, answer) })
	}
}

// newDialer returns the dialer for the hosts that cfg does not list. It allows no loopback address
// until its Local is set.
func newDialer(cfg *config.Config, s store.Store) egress.Dialer {
	dialer := egress.Dialer{Upstreams: cfg.Upstreams}
	var database []string
	if wrapped, ok := s.(*history.Records); ok {
		s, database = wrapped.Live(), wrapped.DB().Servers()
	}
	if redis, ok := s.(*redisstore.Store); ok {
		dialer.Store = func() []string { return slices.Concat(redis.Nodes(), database) }
	}
	return dialer
}
