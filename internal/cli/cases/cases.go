// Package cases is the engine of toolgw's policy tests. It decides each call in a table of
// cases with the gateway's own code, as enforce mode would if that call were the first one
// ever. It needs no store and no network.
package cases

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httptool"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/proxy"
)

// Decision is what the gateway would do with a call.
type Decision struct {
	Code   string // config.Allowed or a problem code
	Rule   string
	Detail string
	Halt   bool
}

// Decide judges a case's call and, if that is allowed, its answer.
func Decide(ctx context.Context, cfg *config.Config, c config.Case) Decision {
	verdict := judge(ctx, cfg, c)
	if p := verdict.Problem; p != nil {
		return Decision{Code: string(p.Code), Rule: p.Rule, Detail: p.Detail, Halt: verdict.Halt}
	}
	if need := verdict.Approval; need != nil {
		return Decision{Code: string(call.ApprovalPending), Rule: need.Rule, Detail: need.Message}
	}
	return Decision{Code: config.Allowed}
}

func judge(ctx context.Context, cfg *config.Config, given config.Case) authz.Verdict {
	c, tool, problem := describe(cfg, given)
	if problem != nil {
		return authz.Verdict{Problem: problem}
	}
	v := variablesOf(cfg, given, c)
	verdict := authz.Judge(cfg.Rules, c, tool, v)
	verdict.Settings.Apply(c)
	if verdict.Problem != nil || verdict.Approval != nil {
		return verdict
	}
	if problem := chargeFirst(ctx, c, tool, v); problem != nil {
		return authz.Verdict{Problem: problem}
	}
	if given.Answer == nil || !authz.JudgesAnswer(cfg.Rules, tool, v) {
		return authz.Verdict{}
	}
	outcome := call.Done
	if given.Answer.Status >= http.StatusBadRequest {
		outcome = call.Failed
	}
	answer := given.Answer
	if given.Tool != "" {
		header := http.Header{"Content-Type": {"application/json"}}
		answer = &call.Response{Status: http.StatusOK, Header: header, Body: protocol.AsResult(answer.Body, outcome == call.Failed)}
	}
	return authz.JudgeAnswer(cfg, tool, v, answer, outcome)
}

// describe turns a case into a call and its tool, as the HTTP or MCP adapter would.
func describe(cfg *config.Config, given config.Case) (*call.Call, *config.Tool, *call.Problem) {
	r := &http.Request{
		Method: given.Method, URL: given.URL, Host: "localhost", Header: given.Header,
		Body: io.NopCloser(bytes.NewReader(given.Body)), ContentLength: int64(len(given.Body)),
	}
	upstream, path := httpio.Route(cfg, r)
	if given.Upstream.IsOther() { // it has no mount
		upstream, path = given.Upstream, httpio.EscapedPath(r)
	}
	c := httpio.NewCall(r, upstream, path)
	// The case names its caller directly. A random token keeps any of the case's own
	// headers from being taken for the gateway's credential.
	c.Credential = call.Credential{Token: rand.Text(), Dedicated: true}
	c.Caller, c.Run = given.Caller, cmp.Or(given.Caller.Run, c.Run)
	if given.Tool != "" {
		tool, problem := proxy.DescribeCall(r, c, cfg, upstream, given.Tool, given.Body)
		c.Effect = given.Effect
		return withRun(c, tool, problem)
	}
	tool, problem := httptool.Describe(r, c, cfg, upstream, path)
	return withRun(c, tool, problem)
}

// withRun names the run of a call that could be read, as the pipeline would.
func withRun(c *call.Call, tool *config.Tool, problem *call.Problem) (*call.Call, *config.Tool, *call.Problem) {
	if problem == nil {
		problem = tool.NameRun(c)
	}
	return c, tool, problem
}

// String gives the decision in a few words, such as "denied by no-deletes".
func (d Decision) String() string {
	text := d.Code
	if d.Rule != "" {
		text += " by " + d.Rule
	}
	if d.Halt {
		text += ", and halted"
	}
	return text
}

// Mismatch says how the decision differs from what a case expects, or is empty.
func (d Decision) Mismatch(c config.Case) string {
	switch {
	case d.Code != c.Expect || c.Rule != "" && d.Rule != c.Rule:
		return fmt.Sprintf("expected %s, got %s", Decision{Code: c.Expect, Rule: c.Rule}, d)
	case c.Halt != nil && d.Halt != *c.Halt:
		return fmt.Sprintf("expected halt: %t, got %s", *c.Halt, d)
	case !strings.Contains(d.Detail, c.Detail):
		return fmt.Sprintf("expected a detail with %q, got %s", c.Detail, d)
	default:
		return ""
	}
}
