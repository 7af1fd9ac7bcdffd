package httptool

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/route"
	"github.com/toolgw/toolgw/internal/wire"
)

// Describe implements pipeline.Target.
func (x *exchange) Describe(c *call.Call) (*config.Tool, *call.Problem) {
	if problem := wire.Admit(x.r, c, x.config, x.upstream); problem != nil {
		return nil, problem
	}
	path, err := route.Split(x.path)
	if err != nil {
		return x.upstream.Unlisted, wire.BadRequest(err)
	}
	x.tool, c.Params, c.Flaw = findTool(x.upstream, c.Method, path)
	c.Tool = x.tool.Name

	var problem *call.Problem
	if x.body, c.Body, problem = wire.ReadBody(x.w, x.r, c.Header, x.config.Requests); problem != nil {
		return x.tool, problem
	}
	c.Flaw = cmp.Or(c.Flaw, readArgs(c, x.config.Requests.MaxDepth))
	if x.tool.ReadsArgs {
		c.Flaw = cmp.Or(c.Flaw, checkOneReading(c))
	}

	c.Effect, c.KeyOnly = defaultEffect(c), isTokenRequest(c)
	if overridesMethod(c) {
		c.Effect = call.Write // whichever method the upstream believes
		if len(x.upstream.Tools)+len(x.tool.Allow)+len(x.tool.Limits)+len(x.config.Rules) > 0 || x.config.Auth.AuthZEN != nil {
			c.Flaw = cmp.Or(c.Flaw, errors.New("it overrides its method with a header or _method; use the method itself"))
		}
	}

	switch {
	case c.Method == http.MethodDelete:
		c.Sets, c.Deletes = path.String(), path.String()
	case c.Method == http.MethodPut, c.Method == http.MethodPatch && !isJSONPatch(c):
		c.Sets = path.String()
	}
	return x.tool, nil
}

// findTool also returns an error for a path that upstreams could read as two different tools.
func findTool(u *config.Upstream, method string, path route.Path) (*config.Tool, map[string]string, error) {
	tool, params := match(u, method, path)
	if loose := path.Loose(); !loose.Equal(path) {
		if other, _ := match(u, method, loose); other != tool && other != u.Unlisted {
			return tool, params, errors.New("its path is an unusual spelling of the tool " + other.Name + "; write it as " + other.Match.String())
		}
	}
	return tool, params, nil
}

func match(u *config.Upstream, method string, path route.Path) (*config.Tool, map[string]string) {
	if i, params, ok := u.Routes.Find(method, path); ok {
		return u.Tools[i], params
	}
	return u.Unlisted, nil
}

// Describe reads a request into its call just as Serve does, for a caller that
// judges the call and never sends it.
func Describe(r *http.Request, c *call.Call, cfg *config.Config, upstream *config.Upstream, path string) (*config.Tool, *call.Problem) {
	x := &exchange{r: r, config: cfg, upstream: upstream, call: c, path: path}
	return x.Describe(c)
}
