package cases

import (
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// variablesOf returns what conditions read of a case's call. A case that lists steps need not name its run.
func variablesOf(cfg *config.Config, given config.Case, c *call.Call) *expr.Variables {
	v := expr.For(c)
	if c.Run == "" && given.Steps == nil {
		v.SetSteps(&expr.Steps{Unusable: expr.NoRun})
		return v
	}
	steps := slices.Clone(given.Steps)
	for i, step := range steps {
		if u := cfg.Upstream(step.Upstream); u != nil && u.MCP != nil && step.Content.Result != nil {
			asMCP, asked := *step, step.Content
			asMCP.Content = &expr.Content{Args: asked.Args, Result: protocol.AsResult(asked.Result, false)}
			steps[i] = &asMCP
		}
	}
	v.SetSteps(&expr.Steps{List: slices.Values(steps)})
	return v
}
