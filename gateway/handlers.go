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

// Handler returns the handler that agents call, for use in a server of your own.
func (g *Gateway) Handler() http.Handler {
	e := echo.New()
	// Calls are served before Echo's router, because it knows only some methods and decodes
	// paths. They get the underlying writer, because streams need its deadlines and hijacking.
	e.Pre(func(echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			g.serveAgent(c.Response().Writer, c.Request())
			return nil
		}
	})
	return e
}

func (g *Gateway) serveAgent(w http.ResponseWriter, r *http.Request) {
	// Contexts that a call derives from the request's are freed only when that one ends. A
	// net/http server ends it when the handler returns, but other callers of Handler may not.
	ctx, end := context.WithCancel(r.Context())
	defer end()
	r = r.WithContext(ctx)

	s := g.snapshots.acquire()
	defer s.release()
	upstream, path := httpio.Route(s.pipeline.Config, r)
	if !g.shutdown.enter() {
		c := httpio.NewCall(r, upstream, path)
		w.Header().Set(httpio.CallIDHeader, c.ID)
		httpio.Refuse(w, r, c, call.CannotAsk("its store", errClosed))
		return
	}
	defer g.shutdown.leave()
	// Each of the first three answers the request if it is of its kind, and reports whether it did.
	switch {
	case proxy.ServeMetadata(w, r, s.pipeline.Config):
	case httpio.ServeCORS(w, r, s.pipeline.Config):
	case httptool.ServeJournal(w, r, s.pipeline, s.runs):
	case upstream != nil && upstream.MCP != nil:
		g.mcp.Serve(w, r, s.pipeline, upstream, path)
	default: // the pipeline also refuses a request that names no upstream, and records it
		httptool.Serve(w, r, s.pipeline, upstream, path)
	}
}

// AdminHandler returns the admin API and the console, for use in a server of your own. Agents
// must not be able to reach it.
func (g *Gateway) AdminHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := g.snapshots.acquire()
		defer s.release()
		s.admin.ServeHTTP(w, r)
	})
}
