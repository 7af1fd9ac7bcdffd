package httptool

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// Destination implements pipeline.Target. Every HTTP request is a call.
func (x *exchange) Destination() *config.Upstream { return x.upstream }

// Parse implements pipeline.Target.
func (x *exchange) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	tool, problem := x.describe(c)
	return pipeline.Parsed{Tool: tool}, problem
}

func (x *exchange) describe(c *call.Call) (*config.Tool, *call.Problem) {
	if problem := httpio.Admit(x.r, c, x.config, x.upstream); problem != nil {
		return nil, problem
	}
	path, err := route.Split(x.path)
	if err != nil {
		return x.upstream.Unlisted, httpio.BadRequest(err)
	}
	var tools candidates
	tools, c.Malformed = findTools(x.upstream, c.Method, path)
	if problem := x.identify(c, tools); problem != nil {
		return x.tool, problem
	}

	if c.Method == http.MethodPost {
		c.Operation = operationOf(c)
	}
	// A body that was not parsed may name an operation, hold SQL that writes, or say what a DELETE spares.
	if c.Body.Opaque() && (c.Method == http.MethodPost || c.Method == http.MethodDelete) {
		c.Operation.Unclear = true
	}
	c.Effect, c.KeyOnly = defaultEffect(c), isTokenRequest(c)
	if err := x.checkMethod(c); err != nil {
		c.Effect, c.Operation.Unclear = call.Write, true // whichever method the upstream believes
		if len(x.upstream.Tools)+len(x.tool.Allow)+len(x.tool.Limits)+len(x.config.Rules) > 0 || x.config.Auth.AuthZEN != nil {
			c.Malformed = cmp.Or(c.Malformed, err)
		}
	}

	switch {
	case c.Method == http.MethodPatch && (isJSONPatch(c) || c.Body.Opaque() && holdsFields(c)): // unread, it may be one
		c.Operation.Unclear = true
	case c.Method == http.MethodPut, c.Method == http.MethodPatch, c.Method == http.MethodDelete:
		c.Sets = path.String()
	}
	return x.tool, nil
}

// identify chooses the call's tool and receives its body, in the order that the tools' conditions need.
func (x *exchange) identify(c *call.Call, tools candidates) *call.Problem {
	// A condition that reads the body has it read as for that condition's tool.
	x.tool = tools.readingBody(isForm(httpio.MediaType(c.Header)))
	late := x.tool != nil
	if !late {
		if problem := x.choose(tools); problem != nil {
			return problem
		}
	}
	if problem := x.receive(c); problem != nil {
		return problem
	}
	if late {
		if c.Malformed = cmp.Or(c.Malformed, x.checkBody(c)); c.Malformed != nil && !x.observed {
			return httpio.BadRequest(c.Malformed)
		}
		if problem := x.choose(tools); problem != nil {
			return problem
		}
	}
	c.Malformed = cmp.Or(c.Malformed, x.checkBody(c))
	return nil
}

// choose sets the call's tool. Observe mode refuses nothing, so there a call whose tool is in
// doubt goes on as the least specific one, with a flaw.
func (x *exchange) choose(tools candidates) *call.Problem {
	chosen, problem := tools.choose(x.call)
	if problem != nil && x.observed {
		x.call.Malformed = cmp.Or(x.call.Malformed, fmt.Errorf("%s leaves its tool in doubt", problem.Rule))
		chosen, problem = tools[len(tools)-1], nil
	}
	x.tool, x.call.Tool, x.call.Params = chosen.tool, chosen.tool.Name, chosen.params
	return problem
}

// Describe reads a request into its call just as Serve does, for a caller that
// judges the call and never sends it.
func Describe(r *http.Request, c *call.Call, cfg *config.Config, upstream *config.Upstream, path string) (*config.Tool, *call.Problem) {
	x := &exchange{r: r, config: cfg, upstream: upstream, call: c, path: path}
	defer func() { x.body.Close() }()
	return x.describe(c)
}
