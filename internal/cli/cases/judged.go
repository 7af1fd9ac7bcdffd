package cases

import (
	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Judge returns a case's call as the gateway reads it, its tool, and the verdict of
// the rules on it. Limits and answers play no part. The tool may be nil with a problem.
func Judge(cfg *config.Config, given config.Case) (*call.Call, *config.Tool, authz.Verdict) {
	c, tool, problem := describe(cfg, given)
	if problem != nil {
		return c, tool, authz.Verdict{Problem: problem}
	}
	verdict := authz.Judge(cfg.Rules, c, tool, variablesOf(cfg, given, c))
	verdict.Settings.Apply(c)
	return c, tool, verdict
}
