package config

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

// recoveryBuilder builds one tool's approval, lock, verify and undo.
type recoveryBuilder struct {
	report  *report
	compile compiler
	known   *knownSecrets
	admin   Admin
	tool    *Tool
}

// approval returns the tool's own approval, or the one it inherited if it sets none.
func (b recoveryBuilder) approval(at field[fileApproval]) Approval {
	approval, f := b.tool.Approval, at.value
	if !at.set {
		return approval
	}
	approval.Asked, approval.Send = true, f.Send.value
	approval.When = b.compile.policy(f.When, expr.BeforeSending, b.tool)
	approval.Watch = b.watch(f.Watch)
	approval.Need = buildNeed(b.report, b.admin, b.tool.Upstream.Name+"."+b.tool.Name+".approval", f.fileApprovers)
	if f.Expires.set {
		approval.Expires = f.Expires.value
	}
	return approval
}

func (b recoveryBuilder) watch(at field[fileWatch]) *Watch {
	f := at.value
	side := b.sideCall(field[fileSideCall]{at.origin, f.fileSideCall}, expr.BeforeSending)
	if side == nil {
		return nil
	}
	watch := &Watch{SideCall: *side}
	if !f.Select.set {
		return watch
	}
	selected, err := expr.CompileValue(f.Select.value, expr.AfterAnswer)
	switch {
	case err != nil && strings.HasPrefix(f.Select.value, "{{"):
		b.report.fail(f.Select.origin, "is CEL already, and needs no {{ }}")
	case err != nil:
		b.report.fail(f.Select.origin, "%v", err)
	case !selected.Reads("result"):
		b.report.fail(f.Select.origin, "must read result, as in result.amount, or it would notice no change")
	default:
		b.compile.checkParams(f.Select.origin, b.tool, selected.Expression)
		watch.Select = selected
	}
	return watch
}

func (b recoveryBuilder) lock(f field[string]) *expr.Template {
	lock := b.compile.template(f, expr.BeforeSending)
	if lock != nil {
		b.compile.checkParams(f.origin, b.tool, lock.Expressions()...)
	}
	return lock
}

func (b recoveryBuilder) verify(at field[fileVerify]) *Verify {
	f := at.value
	side := b.sideCall(field[fileSideCall]{at.origin, f.fileSideCall}, expr.BeforeSending)
	if side == nil {
		return nil
	}
	if f.NotRun.set && !f.After.set {
		b.report.fail(f.After.origin, "is required with not_run: say how long the tool could still be working on an action")
	}
	return &Verify{
		SideCall: *side,
		Done:     b.compile.toolCondition(f.Done, expr.AfterAnswer, b.tool),
		NotRun:   b.compile.toolCondition(f.NotRun, expr.AfterAnswer, b.tool),
		Result:   b.compile.document(f.Result, expr.AfterAnswer),
		After:    f.After.value,
		Tries:    f.Tries.value,
	}
}

// sideCall returns nil if the key is absent.
func (b recoveryBuilder) sideCall(at field[fileSideCall], stage expr.Stage) *SideCall {
	if !at.set {
		return nil
	}
	f := at.value
	side := &SideCall{Tool: f.Tool.value}
	isMCP := b.tool.Upstream.MCP != nil
	if f.Upstream.set && f.Upstream.value != b.tool.Upstream.Name {
		side.Upstream, isMCP = f.Upstream.value, f.Tool.set // the linker compares that with the upstream's protocol
	} else {
		onlyMCP(b.report, b.tool.Upstream, f.Tool.origin)
	}
	side.Headers, side.Credentials = b.headers(f.Headers, stage)
	switch {
	case !isMCP:
		side.Method, side.Target = b.request(f, stage)
	case f.Request.set:
		b.report.fail(f.Request.origin, "applies only to HTTP; name a tool")
	case !f.Tool.set:
		b.report.fail(f.Tool.origin, "is required; name the MCP tool to call")
	}
	side.Args = b.compile.document(f.Args, stage)
	b.compile.checkParams(at.origin, b.tool, side.expressions()...)
	return side
}

// headers returns a side call's headers. One that has a secret's name or is filled in by ${} counts as
// a credential, unless it has a {{ }}.
func (b recoveryBuilder) headers(f named[secret.Text], stage expr.Stage) (map[string]*expr.Template, map[string]secret.Text) {
	templates, credentials := map[string]*expr.Template{}, map[string]secret.Text{}
	checked := secretReader{report: b.report, known: &knownSecrets{}}.headers(f) // only credentials become known secrets
	for _, h := range f.value {
		name := http.CanonicalHeaderKey(h.name)
		value := checked[name].Reveal()
		switch isTemplate := strings.Contains(value, "{{"); {
		case isTemplate && len(h.filled) > 0:
			b.report.fail(h.origin, "cannot have both ${} and {{ }}, because a header that is filled in from a call may be stored")
		case isTemplate || len(h.filled) == 0 && !redact.IsSecretName(h.name):
			if template := b.compile.template(field[string]{h.origin, value}, stage); template != nil {
				templates[name] = template
			}
		default:
			credentials[name] = checked[name]
			b.known.addHeader(name, value, h.filled)
		}
	}
	return templates, credentials
}

// request parses an HTTP side call's request, such as "GET /orders/{{ params.order }}".
func (b recoveryBuilder) request(f fileSideCall, stage expr.Stage) (method string, target *expr.Template) {
	method, path, _ := strings.Cut(strings.TrimSpace(f.Request.value), " ")
	path = strings.TrimSpace(path)
	if !httpguts.ValidHeaderFieldName(method) || !strings.HasPrefix(path, "/") {
		b.report.fail(f.Request.origin, `must be a method and a path, such as "GET /orders/{{ params.order }}"`)
		return "", nil
	}
	if len(f.Request.filled) > 0 { // so that a key in its query is masked in the side call's record
		secretReader{report: b.report, known: b.known}.queryCredentials(f.Request)
	}
	method = strings.ToUpper(method)
	if f.Args.set && (method == http.MethodGet || method == http.MethodHead) {
		b.report.fail(f.Args.origin, "cannot go with %s, which has no body; put them in the request's query", method)
	}
	target = b.compile.template(field[string]{f.Request.origin, path}, stage)
	if target != nil && strings.ContainsAny(target.Fixed(), " {}#") {
		b.report.fail(f.Request.origin, "has a space, a # or a single brace in its path; a value is written {{ params.NAME }}")
	}
	return method, target
}
