package gateway

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
)

// Handler returns what agents call, for a server of your own.
func (g *Gateway) Handler() http.Handler {
	e := echo.New()
	// Ahead of Echo's router, which knows only some methods and decodes paths; and
	// on the bare writer, whose deadlines and hijacking the streams need.
	e.Pre(func(echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			g.serveAgent(c.Response().Writer, c.Request())
			return nil
		}
	})
	return e
}

func (g *Gateway) serveAgent(w http.ResponseWriter, r *http.Request) {
	// What a call derives from its request's context is freed when that ends. A net/http
	// server ends it on return, but other callers of Handler need not.
	ctx, end := context.WithCancel(r.Context())
	defer end()
	r = r.WithContext(ctx)

	s := g.acquire()
	defer s.release()
	upstream, path := httpio.Route(s.Config, r)
	if !g.serving.TryRLock() {
		c := httpio.NewCall(r, upstream, path)
		w.Header().Set(httpio.CallIDHeader, c.ID)
		httpio.Refuse(w, r, c, call.CannotAsk("its store", errClosed))
		return
	}
	defer g.serving.RUnlock()
	switch {
	case proxy.ServeMetadata(w, r, s.Config):
	case httpio.ServeCORS(w, r, s.Config):
	case httptool.ServeJournal(w, r, &s.Pipeline, s.runs):
	case upstream != nil:
		g.serveUpstream(w, r, s, upstream, path)
	default:
		httptool.Serve(w, r, &s.Pipeline, upstream, path)
	}
}

// AdminHandler returns what operators call, for a server of your own. Agents must
// not be able to reach it.
func (g *Gateway) AdminHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := g.acquire()
		defer s.release()
		s.admin.ServeHTTP(w, r)
	})
}
