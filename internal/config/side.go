package config

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// recovery sets a tool's approval, lock, verify and undo.
func (r *resolver) recovery(t *Tool, f fileTool) {
	if approval := f.Approval.value; f.Approval.set {
		t.Approval.Asked, t.Approval.When = true, r.toolCondition(approval.When, t, expr.BeforeSending)
		t.Approval.Expires = approval.Expires.or(r.top.Approvals.value.Expires).value
		t.Approval.Watch = r.sideCall(approval.Watch, t, expr.BeforeSending)
	}
	if t.Lock = r.template(f.Lock, expr.BeforeSending); t.Lock != nil {
		r.checkParams(f.Lock.origin, t, t.Lock.Holes()...)
	}
	if t.Dedupe.Identity != nil {
		r.checkParams(f.Dedupe.value.Identity.origin, t, t.Dedupe.Identity.Holes()...)
	}
	t.Verify, t.Undo = r.verify(f.Verify, t), r.sideCall(f.Undo, t, expr.AfterAnswer)
}

// toolCondition compiles a condition that may read only the params that t has.
func (r *resolver) toolCondition(f field[string], t *Tool, stage expr.Stage) *expr.Condition {
	condition := r.condition(f, stage)
	if condition != nil {
		r.checkParams(f.origin, t, condition.Expression)
	}
	return condition
}

func (r *resolver) verify(at field[fileVerify], t *Tool) *Verify {
	f := at.value
	side := r.sideCall(field[fileSideCall]{at.origin, f.fileSideCall}, t, expr.BeforeSending)
	if side == nil {
		return nil
	}
	if f.NotRun.set && !f.After.set {
		r.fail(f.After.origin, "is required with not_run: say how long the tool could still be working on an action")
	}
	return &Verify{
		SideCall: *side, Done: r.toolCondition(f.Done, t, expr.AfterAnswer), NotRun: r.toolCondition(f.NotRun, t, expr.AfterAnswer),
		Result: r.document(f.Result, expr.AfterAnswer), After: f.After.value, Tries: f.Tries.value,
	}
}

// document returns nil if there is none.
func (r *resolver) document(f field[body], stage expr.Stage) *expr.Document {
	if !f.set {
		return nil
	}
	source := f.value.data
	if f.value.contentType != jsonType {
		source, _ = jsontext.AppendQuote(nil, source)
	}
	document, err := expr.CompileDocument(source, stage)
	if err != nil {
		r.fail(f.origin, "%v", err)
	}
	return document
}

func (r *resolver) sideCall(at field[fileSideCall], t *Tool, stage expr.Stage) *SideCall {
	if !at.set {
		return nil
	}
	f, s := at.value, &SideCall{Tool: at.value.Tool.value}
	r.onlyMCP(t.Upstream, f.Tool.origin)
	switch {
	case t.Upstream.MCP == nil:
		r.sideRequest(s, f, stage)
	case f.Request.set:
		r.fail(f.Request.origin, "applies only to HTTP; name a tool")
	case !f.Tool.set:
		r.fail(f.Tool.origin, "is required; name the MCP tool to call")
	}
	s.Args = r.document(f.Args, stage)
	r.checkParams(at.origin, t, s.holes()...)
	return s
}

func (r *resolver) sideRequest(s *SideCall, f fileSideCall, stage expr.Stage) {
	method, target, _ := strings.Cut(strings.TrimSpace(f.Request.value), " ")
	s.Method, f.Request.value = strings.ToUpper(method), strings.TrimSpace(target)
	if !httpguts.ValidHeaderFieldName(method) || !strings.HasPrefix(f.Request.value, "/") {
		r.fail(f.Request.origin, `must be a method and a path, such as "GET /orders/{{ params.order }}"`)
		return
	}
	if f.Args.set && (s.Method == http.MethodGet || s.Method == http.MethodHead) {
		r.fail(f.Args.origin, "cannot go with %s, which has no body; put them in the request's query", s.Method)
	}
	if s.Target = r.template(f.Request, stage); s.Target != nil && strings.ContainsAny(s.Target.Fixed(), " {}#") {
		r.fail(f.Request.origin, "has a space, a # or a single brace in its path; a value is written {{ params.NAME }}")
	}
}

// holes lists the expressions in a side call, which may be nil.
func (s *SideCall) holes() (holes []*expr.Expression) {
	if s != nil && s.Target != nil {
		holes = s.Target.Holes()
	}
	if s != nil && s.Args != nil {
		holes = append(holes, s.Args.Holes()...)
	}
	return holes
}

// recoveryExpressions lists those that recovery evaluates over a call to t.
func recoveryExpressions(t *Tool) []*expr.Expression {
	all := append(t.Approval.Watch.holes(), t.Undo.holes()...)
	conditions := []*expr.Condition{t.Approval.When}
	if t.Verify != nil {
		all, conditions = append(all, t.Verify.holes()...), append(conditions, t.Verify.Done, t.Verify.NotRun)
		if t.Verify.Result != nil {
			all = append(all, t.Verify.Result.Holes()...)
		}
	}
	for _, condition := range conditions {
		if condition != nil {
			all = append(all, condition.Expression)
		}
	}
	return all
}

func (r *resolver) hooks(l list[fileHook]) []Hook {
	var hooks []Hook
	for _, item := range l.value {
		f := item.value
		u := r.httpURL(field[string]{f.URL.origin, f.URL.value.Reveal()}, "sign notices with secret instead")
		if u == nil {
			continue
		}
		hook := Hook{URL: f.URL.value, Events: values(f.Events)}
		hook.Slack = f.Format.value == "slack" || !f.Format.set && u.Hostname() == "hooks.slack.com"
		r.know(f.URL.value.Reveal())
		if f.Secret.set {
			hook.Secret = []byte(r.secret(f.Secret, 1).Reveal())
		}
		if encoded, ok := strings.CutPrefix(string(hook.Secret), "whsec_"); ok {
			var err error
			if hook.Secret, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil || len(hook.Secret) == 0 {
				r.fail(f.Secret.origin, "must be base64 after whsec_")
			}
		}
		hooks = append(hooks, hook)
	}
	return hooks
}
