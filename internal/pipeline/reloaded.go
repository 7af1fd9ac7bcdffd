package pipeline

import (
	"slices"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// latest returns the pipeline of the config that is in force now.
func (p *Pipeline) latest() *Pipeline {
	if p.Latest == nil {
		return p
	}
	return p.Latest()
}

// judgeAgain holds a call that has waited to a policy that came meanwhile. Unless that
// plainly lets it go on, the agent is told to send it again, to be decided afresh.
func (f *flight) judgeAgain(now *config.Config) *call.Problem {
	if now.Policy.Version == f.Config.Policy.Version || f.observing() {
		return nil
	}
	// The new policy may read a body that the old one let pass as bytes.
	if tool := counterpart(f.tool, now); tool != nil && f.call.Body.ParseErr == nil {
		verdict := authz.Judge(now.Rules, f.call, tool, f.variables.Without())
		if tool.Upstream.Observe || verdict.Problem == nil && (verdict.Approval == nil || f.needs != nil) {
			return nil
		}
	}
	return call.Refuse(call.Unavailable, "This call was not sent, because the gateway's policy changed while it waited. "+
		"That says nothing of any earlier try. Send the same call again.")
}

// counterpart returns what stands for a tool in another config, or nil if that cannot
// be told without reading the call again.
func counterpart(tool *config.Tool, cfg *config.Config) *config.Tool {
	i := slices.IndexFunc(cfg.Upstreams, func(u *config.Upstream) bool { return u.Name == tool.Upstream.Name })
	if i < 0 {
		return nil
	}
	was, now := tool.Upstream, cfg.Upstreams[i]
	same := func(a, b *config.Tool) bool { return a.Name == b.Name }
	named := func(t *config.Tool) bool { return same(t, tool) }
	switch j := slices.IndexFunc(now.Tools, named); {
	case tool.Exempt:
		return tool
	case j >= 0:
		return now.Tools[j]
	case slices.EqualFunc(was.Tools, now.Tools, same):
		return now.Unlisted
	default:
		return nil
	}
}
