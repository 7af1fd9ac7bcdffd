package config

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/toolgw/toolgw/internal/config/expr"
)

type fileCaseStep struct {
	Agent    field[string] `yaml:"agent" doc:"The agent that made the call; the case's own when absent."`
	User     field[string] `yaml:"user" empty:"ok" doc:"Whom it acted for; the case's own user when absent."`
	Upstream field[string] `yaml:"upstream" doc:"The upstream's name; the case's own when absent."`
	Tool     field[string] `yaml:"tool" required:"name the tool that was called" doc:"The tool that was called."`
	Params   named[string] `yaml:"params" doc:"The parameters in its path."`
	Query    named[string] `yaml:"query" empty:"ok" doc:"The fields of its query."`
	Args     field[body]   `yaml:"args" doc:"Its arguments, as a mapping or a list."`
	Result   field[body]   `yaml:"result" doc:"The tool's answer: a string is text, anything else JSON. When absent, it was not kept."`
}

// steps returns the steps that a case's run has done. It is not nil if the case has that key.
func (b caseBuilder) steps(l list[fileCaseStep], c Case) []*expr.Step {
	if !l.set {
		return nil
	}
	steps := []*expr.Step{}
	for i, item := range l.value {
		f, u := item.value, c.Upstream
		if f.Upstream.set {
			u = b.upstream(f.Upstream, false)
		}
		if u.MCP == nil && u.Unlisted != nil && u.Listed(f.Tool.value) == nil {
			b.report.fail(f.Tool.origin, "is not a tool of the upstream %s", u.Name)
		}
		if f.Args.set && !f.Args.value.opensWith('{', '[') {
			b.report.fail(f.Args.origin, "must be a mapping or a list")
		}
		step := &expr.Step{
			ID: "steps[" + strconv.Itoa(i) + "]", Agent: cmp.Or(f.Agent.value, c.Caller.Agent), User: c.Caller.User,
			Upstream: u.Name, Tool: f.Tool.value, Content: contentOfStep(f),
		}
		if f.User.set {
			step.User = f.User.value
		}
		steps = append(steps, step)
	}
	return steps
}

func contentOfStep(f fileCaseStep) *expr.Content {
	content, query := &expr.Content{Params: map[string]string{}, Args: []byte("{}"), Result: f.Result.value.data}, url.Values{}
	for _, param := range f.Params.value {
		content.Params[param.name] = param.value
	}
	for _, field := range f.Query.value {
		query.Set(field.name, field.value)
	}
	content.Query = query.Encode()
	if f.Args.set {
		content.Args = f.Args.value.data
	}
	return content
}
