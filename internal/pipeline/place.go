package pipeline

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// describe has the target read the call, and takes a place for it. The place comes
// first, so that a refusal costs little; but on MCP only the body says whether a
// message is a call, or an answer that a running call is waiting for.
func (f *flight) describe(c *call.Call) (tool *config.Tool, problem *call.Problem) {
	i := slices.IndexFunc(f.Config.Upstreams, func(u *config.Upstream) bool { return u.Name == c.Upstream })
	if i >= 0 && f.Config.Upstreams[i].MCP == nil {
		if f.place, problem = f.Capacity.Share(f.Config, f.Config.Upstreams[i]).Enter(limit.Calls); problem != nil {
			return nil, problem
		}
		return f.target.Describe(c)
	}
	if tool, problem = f.target.Describe(c); problem == nil {
		// Behind a merged upstream, the tool's is the member that may hang.
		f.place, problem = f.Capacity.Share(f.Config, tool.Upstream).Enter(resourceOf(c, tool))
	}
	return tool, problem
}

func resourceOf(c *call.Call, tool *config.Tool) limit.Resource {
	switch {
	case tool != tool.Upstream.MCP.Plumbing:
		return limit.Calls
	case c.Method == http.MethodGet, c.Method == protocol.Listen:
		return limit.Streams
	default:
		return limit.Plumbing
	}
}
