package config

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// Allowed is the expected decision of a case whose call is let through.
const Allowed = "allow"

// Case is a call, and the decision that a config is expected to make on it.
type Case struct {
	Name  string
	Place string // FILE:LINE

	Caller   call.Caller
	Upstream *Upstream
	Method   string
	URL      *url.URL // as the agent would ask for it, mount included
	Header   http.Header
	Body     []byte
	// Tool is set for an MCP call, whose arguments are Body. Effect is what the tool's
	// annotations say.
	Tool   string
	Effect call.Effect
	// Answer is the tool's answer. If it is nil, only the call is judged.
	Answer *call.Response
	// Steps are those of the call's run. It is nil if the case does not have that key.
	Steps []*expr.Step

	Expect string // Allowed or a problem code
	// These are compared only if they are given.
	Rule   string
	Detail string // text that the problem's detail must contain
	Halt   *bool
}

type casesFile struct {
	Cases list[fileCase] `yaml:"cases" required:"list calls and the decisions that you expect" doc:"Calls, and the decisions that are expected."`
}

type fileCase struct {
	Name     field[string]      `yaml:"name" required:"say what the case shows" doc:"The case's name in the report."`
	Agent    field[string]      `yaml:"agent" default:"agent" doc:"The agent that calls."`
	User     field[string]      `yaml:"user" empty:"ok" doc:"Whom the agent acts for."`
	Run      field[string]      `yaml:"run" empty:"ok" doc:"The agent's run."`
	Steps    list[fileCaseStep] `yaml:"steps" doc:"What the run has done before this call."`
	Scopes   list[string]       `yaml:"scopes" doc:"The scopes of its credential."`
	Claims   field[body]        `yaml:"claims" doc:"The claims of its token, as a mapping."`
	Upstream field[string]      `yaml:"upstream" doc:"The upstream's name; needed if the config has several."`
	Request  field[string]      `yaml:"request" doc:"The method, and the path below the mount with its query."`
	Tool     field[string]      `yaml:"tool" doc:"The MCP tool that is called, in place of request."`
	Effect   field[string]      `yaml:"effect" default:"write" enum:"read,idempotent,write" doc:"The effect that the MCP tool's annotations declare."`
	Headers  named[string]      `yaml:"headers" empty:"ok" doc:"The request's headers."`
	Args     field[body]        `yaml:"args" doc:"A mapping or a list that is sent as JSON."`
	Body     field[string]      `yaml:"body" empty:"ok" doc:"The raw request body, in place of args."`
	Result   field[body]        `yaml:"result" doc:"The tool's answer: a string is text, anything else JSON."`
	Status   field[int]         `yaml:"status" default:"200" min:"200" max:"599" doc:"The status of the tool's answer."`
	Expect   field[string]      `yaml:"expect" required:"say allow or a problem code" enum:"allow,denied,approval_pending,invalid_arguments,limit_exceeded,bad_request,too_large,result_withheld,bad_result" doc:"The decision that is expected."`
	Rule     field[string]      `yaml:"rule" doc:"The rule that must decide."`
	Detail   field[string]      `yaml:"detail" doc:"Text that the message to the agent must contain."`
	Halt     field[bool]        `yaml:"halt" doc:"Whether the caller must be halted."`
}

// LoadCases reads a table of cases for a config. It is as strict as Load.
func LoadCases(path string, cfg *Config) ([]Case, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	r := newReport(path)
	f := decodeBytes[casesFile](data, newFolder(filepath.Dir(path)), r, "the key cases")
	if f == nil {
		return nil, r.err()
	}
	if len(f.Cases.value) == 0 {
		r.fail(f.Cases.origin, "lists no case, so nothing would be tested")
	}
	builder := caseBuilder{report: r, config: cfg}
	var cases []Case
	for _, item := range f.Cases.value {
		cases = append(cases, builder.build(item))
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return cases, nil
}

// caseBuilder builds the cases of a table.
type caseBuilder struct {
	report *report
	config *Config
}

func (b caseBuilder) build(item field[fileCase]) Case {
	f := item.value
	c := Case{
		Name: f.Name.value, Place: fmt.Sprintf("%s:%d", b.report.file, item.line),
		Caller: call.Caller{Agent: f.Agent.value, User: f.User.value, Run: f.Run.value, Scopes: values(f.Scopes), Claims: f.Claims.value.data},
		Expect: f.Expect.value, Rule: f.Rule.value, Detail: f.Detail.value,
	}
	if f.Claims.set && !f.Claims.value.opensWith('{') {
		b.report.fail(f.Claims.origin, "must be a mapping")
	}
	c.Upstream = b.upstream(f.Upstream, f.Tool.set)
	if u := c.Upstream; u.MCP != nil {
		c.Method, c.URL, c.Tool, c.Effect = http.MethodPost, &url.URL{Path: u.Mount}, b.tool(f, u), call.Effect(f.Effect.value)
	} else {
		onlyMCP(b.report, u, f.Tool.origin, f.Effect.origin)
		c.Method, c.URL = b.request(f.Request, u.Mount)
	}
	c.Header, c.Body = b.content(f)
	c.Steps = b.steps(f.Steps, c)
	if f.Result.set || f.Status.set {
		c.Answer = &call.Response{Status: f.Status.value, Body: f.Result.value.data}
	}
	if f.Halt.set {
		c.Halt = &f.Halt.value
	}
	return c
}

func (b body) opensWith(kinds ...jsontext.Kind) bool {
	return b.contentType == jsonType && slices.Contains(kinds, jsontext.Value(b.data).Kind())
}

// upstream returns a case's upstream. Another host speaks MCP if the case names a tool.
func (b caseBuilder) upstream(f field[string], namesTool bool) *Upstream {
	switch other := b.config.other(f.value); {
	case other != nil && namesTool:
		return b.config.MCPServer(f.value, "")
	case other != nil:
		return other
	}
	var names []string
	for _, u := range b.config.Upstreams {
		if u.Name == f.value || !f.set && len(b.config.Upstreams) == 1 {
			return u
		}
		names = append(names, u.Name)
	}
	slices.Sort(names)
	if b.config.GuardsOthers() {
		names = append(names, "another host such as https://api.example.com")
	}
	b.report.fail(f.origin, "%v", notOneOf(names, f.value))
	return &Upstream{}
}

func (b caseBuilder) tool(f fileCase, u *Upstream) string {
	switch {
	case u.Merged():
		b.report.fail(f.Upstream.origin, "names a merged upstream; name the member that has the tool, and leave out the prefix")
	case f.Request.set:
		b.report.fail(f.Request.origin, "applies only to HTTP; for an MCP upstream give tool")
	case f.Body.set:
		b.report.fail(f.Body.origin, "applies only to HTTP; for an MCP upstream give args")
	case !f.Tool.set:
		b.report.fail(f.Tool.origin, "is required; name the MCP tool that is called")
	}
	return f.Tool.value
}

func (b caseBuilder) request(f field[string], mount string) (string, *url.URL) {
	if !f.set {
		b.report.fail(f.origin, "is required; give a method and a path, such as POST /refunds")
	}
	if words := strings.Fields(f.value); len(words) == 2 && strings.HasPrefix(words[1], "/") {
		if u, err := url.ParseRequestURI(mount + words[1]); err == nil {
			return words[0], u
		}
	}
	b.report.fail(f.origin, `must be a method and a percent-encoded path, such as "POST /orders/17/refunds?notify=1"`)
	return "", nil
}

func (b caseBuilder) content(f fileCase) (http.Header, []byte) {
	header := http.Header{}
	for _, h := range f.Headers.value {
		header.Add(headerName(b.report, h.origin, h.name), h.value)
	}
	switch {
	case !f.Args.set:
		return header, []byte(f.Body.value)
	case f.Body.set:
		b.report.fail(f.Body.origin, "cannot stand beside args; choose one")
	case !f.Args.value.opensWith('{', '['):
		b.report.fail(f.Args.origin, "must be a mapping or a list; give anything else as body")
	case header["Content-Type"] == nil:
		header.Set("Content-Type", jsonType)
	}
	return header, f.Args.value.data
}
