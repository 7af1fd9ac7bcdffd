package recovery

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/redact"
)

// pastCall is a recorded call as if a reader of the journal made it now. A part that was masked or
// shortened in the record is unknown, and a condition that needs it decides nothing.
type pastCall struct {
	call call.Call
	// unknown names the variables that the record cannot give.
	unknown []string
	// tool is set in the results of tools.
	tool *config.Tool
}

func newPastCall(reader *call.Call, r audit.Record) pastCall {
	// Headers are never known. Some say who is calling, and others what is asked for.
	p := pastCall{unknown: []string{"headers"}, call: call.Call{
		ID: reader.ID, Credential: reader.Credential, Caller: reader.Caller, Run: reader.Run,
		Upstream: r.Upstream, Tool: r.Tool, Effect: r.Effect, Method: r.Method, Path: r.Path,
	}}
	if _, err := route.Split(r.Path); err != nil || redact.Altered([]byte(r.Path)) {
		p.unknown = append(p.unknown, "path", "params")
	}
	query, known := queryOf(r.Query)
	p.call.Query = query
	if !known {
		p.unknown = append(p.unknown, "query", "query_text")
	}
	switch kind := r.Args.Kind(); {
	case kind == 0 || kind == 'n':
	case kind != '"' && !redact.Altered(r.Args):
		p.call.Body = call.JSONBody(r.Args)
	default:
		p.unknown = append(p.unknown, "args", "body")
	}
	return p
}

// queryOf turns a record's query back into text. It reports false if that cannot be done.
func queryOf(recorded jsontext.Value) (string, bool) {
	var fields map[string]jsontext.Value
	if recorded != nil && (redact.Altered(recorded) || json.Unmarshal(recorded, &fields) != nil) {
		return "", false
	}
	query := url.Values{}
	for name, field := range fields {
		values := make([]string, 1)
		if json.Unmarshal(field, &values[0]) != nil && json.Unmarshal(field, &values) != nil {
			return "", false
		}
		query[name] = values
	}
	return query.Encode(), true
}

// whole reports whether all that a decision point is told of a call is known.
func (p pastCall) whole() bool { return slices.Equal(p.unknown, []string{"headers"}) }

func (p pastCall) variables() *expr.Variables { return expr.For(&p.call).Without(p.unknown...) }

// tools returns the call once for each tool that it may be for under the upstream's present config.
func (p pastCall) tools(u *config.Upstream) (found []pastCall) {
	switch {
	case u.MCP != nil && p.call.Tool == "":
		return []pastCall{p.as(u.MCP.Other, nil)}
	case u.MCP != nil:
		return []pastCall{p.as(u.Tool(p.call.Tool), nil)}
	}
	named := u.Listed(p.call.Tool)
	p.call.Tool = "" // on HTTP the name is the config's, and may have changed
	if slices.Contains(p.unknown, "path") {
		if named != nil {
			return []pastCall{p.as(named, nil)}
		}
		for _, tool := range u.AllTools() {
			found = append(found, p.as(tool, nil))
		}
		return found
	}
	path, _ := route.Split(p.call.Path) // newPastCall has checked it
	for start := 0; ; {
		i, params, ok := u.Routes.Find(start, p.call.Method, path)
		if !ok {
			return append(found, p.as(u.Unlisted, nil))
		}
		next := p.as(u.Tools[i], params)
		if next.tool.When == nil {
			return append(found, next)
		}
		fits, err := next.tool.When.Any(next.variables())
		if fits {
			return append(found, next)
		}
		if err != nil {
			found = append(found, next)
		}
		start = i + 1
	}
}

func (p pastCall) as(tool *config.Tool, params map[string]string) pastCall {
	p.tool, p.call.Tool, p.call.Params = tool, cmp.Or(tool.Name, p.call.Tool), params
	p.call.Effect = cmp.Or(tool.Effect, p.call.Effect)
	return p
}

func (p pastCall) review(rules []config.Rule) authz.Finding {
	return authz.Review(rules, &p.call, p.tool, p.variables())
}

// reviewAnswer applies the result rules to the result that a step would show.
func (p pastCall) reviewAnswer(rules []config.Rule, s JournalStep) authz.Finding {
	if !slices.ContainsFunc(rules, func(r config.Rule) bool { return r.Stage == expr.AfterAnswer }) {
		return authz.Permitted
	}
	body, unknown := []byte(s.Result), p.unknown
	switch s.Result.Kind() {
	case 'n':
		body = nil
	case '"': // the answer was text
		body, _ = jsontext.AppendUnquote(nil, s.Result)
	}
	if !s.Whole && redact.Altered(s.Result) {
		unknown = append(slices.Clip(unknown), "result")
	}
	return authz.ReviewRules(rules, expr.AfterAnswer, expr.For(&p.call).WithAnswer(s.Status, body).Without(unknown...))
}
