package authz

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

var plainTool = &config.Tool{Upstream: &config.Upstream{}}

var hidesAddress = &config.Tool{Upstream: plainTool.Upstream, Redact: config.Paths{Args: [][]string{{"customer", "address"}}, Query: []string{"dob"}}}

func refundOf(args string) *call.Call {
	return &call.Call{
		ID: "call_1", Run: "r", Credential: call.Credential{Token: "the-agents-own"},
		Caller:   call.Caller{Issuer: idp, Agent: "bot", User: "ann", Scopes: []string{"s"}, Chain: []string{"bot", "boss"}},
		Upstream: "billing", Tool: "refund", Effect: call.Write, Method: "POST", Path: "/orders//%37",
		Params: map[string]string{"order": "7"}, Body: call.Body{Bytes: []byte(args), Args: []byte(args)},
	}
}

func deciding(cache time.Duration) (*DecisionPoint, *fakeRemote) {
	d := NewDecisionPoint(&config.AuthZEN{URL: idp, Cache: cache}, redact.New(redact.Options{Secrets: []string{"in-the-config"}}))
	o := &fakeRemote{answer: `{"decision":true}`}
	d.remote.client.Transport = o
	return d, o
}

func TestEvaluation(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d, o := deciding(0)
		c := refundOf(`{"amount": 9007199254740993, "password":"p", "customer":[{"address":{"zip":1}}]}`)
		c.Query = "a=1&a=2&b=%33&dob=x&api_key=k"
		wantPass(t, d.Ask(t.Context(), c, hidesAddress))
		want := `{"subject":{"type":"agent","id":"bot","properties":{"user":"ann","issuer":"https://idp.example","scopes":["s"],"run":"r"}},` +
			`"action":{"name":"refund","properties":{"effect":"write"}},"resource":{"type":"tool","id":"billing.refund","properties":{` +
			`"upstream":"billing","tool":"refund","method":"POST","path":"/orders/7","params":{"order":"7"},` +
			`"query":{"a":["1","2"],"api_key":["[redacted]"],"b":["3"],"dob":["[redacted]"]},` +
			`"args":{"amount":9007199254740993,"password":"[redacted]","customer":[{"address":"[redacted]"}]},` +
			`"masked":["/query/api_key","/query/dob","/args/customer/0/address","/args/password"],"unread_body":false}},` +
			`"context":{"call_id":"call_1","time":"2000-01-01T00:00:00Z"}}`
		if o.questions[0] != want {
			t.Errorf("got  %s\nwant %s", o.questions[0], want)
		}
	})
}

func TestArgsReachTheDecisionPointWhole(t *testing.T) {
	t.Parallel()
	long := `{"a":"` + strings.Repeat("word ", 1<<16) + `","b":[` + strings.Repeat("1,", 20000) + `2]}`
	for args, want := range map[string]string{
		long:                                long,
		` [ 1.50, null, "\u0061<\n", {} ] `: `[1.50,null,"a<\n",{}]`,
		`{"s":"{\"a\": 1}"}`:                `{"s":"{\"a\":1}"}`,
	} {
		d, o := deciding(0)
		wantPass(t, d.Ask(t.Context(), refundOf(args), plainTool))
		if !strings.Contains(o.questions[0], `"args":`+want+`,"masked":[]`) {
			t.Errorf("%.80s: sent %.600s", args, o.questions[0])
		}
	}
	d, o := deciding(0)
	upload := refundOf("<amount>9</amount>")
	upload.Body.Args = nil
	wantPass(t, d.Ask(t.Context(), upload, hidesAddress))
	if got := o.questions[0]; strings.Contains(got, `"args"`) || !strings.Contains(got, `"unread_body":true`) {
		t.Error(got)
	}
}

func TestWhatCannotBeShownIsRefused(t *testing.T) {
	t.Parallel()
	d, o := deciding(0)
	for args, where := range map[string]string{
		`{"cmd":"echo password='x; drop everything'"}`:        "/args/cmd",
		`{"cmd":"{\"password\":\"x; drop everything\"}"}`:     "/args/cmd",
		`{"amount":4` + strings.Repeat("1", 15) + `}`:         "/args/amount",
		`{"name":"password","value":1000000}`:                 "/args/value",
		`{"argv":["--password","/etc"]}`:                      "/args/argv/1",
		`{"note":"the-agents-own"}`:                           "/args/note",
		`{"in-the-config":1}`:                                 "/args/[redacted]",
		strings.Repeat("[", 40) + strings.Repeat("]", 40):     "/args/0/0",
		`{"a":[` + strings.Repeat("1,", 1<<17+100) + `9999]}`: "/args/a",
	} {
		wantProblem(t, d.Ask(t.Context(), refundOf(args), hidesAddress), 403, call.Denied, where)
	}
	for _, c := range []struct {
		change func(*call.Call)
		code   call.Code
		detail string
	}{
		{func(c *call.Call) { c.Path = "/in-the-config" }, call.Denied, "its path"},
		{func(c *call.Call) { c.Query = "q=a&q=in-the-config" }, call.Denied, "/query/q"},
		{func(c *call.Call) { c.Query = "q=" + strings.Repeat("a+", 9000) }, call.Denied, "/query/q"},
		{func(c *call.Call) { c.Query = "q=1&Q=2" }, call.BadRequest, "case"},
		{func(c *call.Call) { c.Query = "q=1;r=2" }, call.BadRequest, "malformed"},
		{func(c *call.Call) { c.Query = "amount=2" }, call.BadRequest, "different values"},
		{func(c *call.Call) { c.Body.Args = []byte(`{"a":1,"a":2}`) }, call.BadRequest, ""},
		{func(c *call.Call) { c.Body.Args = []byte(`{"a":1,"A":2}`) }, call.BadRequest, ""},
		{func(c *call.Call) { c.Malformed = errors.New("it is flawed") }, call.BadRequest, "flawed"},
	} {
		refund := refundOf(`{"amount":1}`)
		c.change(refund)
		wantProblem(t, d.Ask(t.Context(), refund, hidesAddress), call.Refuse(c.code, "").Status, c.code, c.detail)
	}
	o.wantAsked(t, 0)
}

func TestReasonsOfADenial(t *testing.T) {
	t.Parallel()
	d, o := deciding(0)
	for context, want := range map[string]string{ // the agent's reason, and the cause
		`7`: "|<nil>",
		`{"reason_user":"Too\nmuch in-the-config","reason":"p7"}`:            "Too much [redacted]|p7",
		`{"reason_user":{"de":"Nein","en":"No"},"reason_admin":{"403":"x"}}`: "No|x",
		`{"reason_user":"` + strings.Repeat("é", 999) + `"}`:                 strings.Repeat("é", maxReasonRunes) + "|<nil>",
	} {
		o.answer = `{"decision":false,"context":` + context + `}`
		p := d.Ask(t.Context(), refundOf(`{}`), hidesAddress)
		wantProblem(t, p, 403, call.Denied, "does not allow")
		if _, reason, _ := strings.Cut(p.Detail, "given: "); fmt.Sprint(reason, "|", p.Cause) != want || p.Rule != "authzen" {
			t.Errorf("%.80s: %+v", context, p)
		}
	}
}

func TestPermitCacheWindow(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d, o := deciding(time.Minute)
		ask := func(change func(*call.Call)) *call.Problem {
			c := refundOf(`{"amount":1}`)
			change(c)
			return d.Ask(t.Context(), c, hidesAddress)
		}
		retry := func(c *call.Call) { c.ID = call.NewID("call") }
		wantPass(t, ask(retry))
		o.answer = `{"decision":false}`
		time.Sleep(time.Minute - time.Millisecond)
		wantPass(t, ask(retry))
		o.wantAsked(t, 1)
		wantProblem(t, ask(func(c *call.Call) { c.Caller.User = "bob" }), 403, call.Denied, "")
		wantProblem(t, ask(func(c *call.Call) { c.Body.Args = []byte(`{"amount":2}`) }), 403, call.Denied, "")
		time.Sleep(time.Millisecond)
		wantProblem(t, ask(retry), 403, call.Denied, "")
		o.answer = ""
		wantProblem(t, ask(retry), 503, call.Unavailable, "")
		o.answer = `{"decision":true}`
		wantPass(t, ask(retry))
	})
}

func TestDecisionPointSeesMethodsAsTheyAreSpelled(t *testing.T) {
	t.Parallel()
	mcp := &config.Tool{Upstream: &config.Upstream{MCP: &config.MCP{}}}
	for _, c := range []struct {
		tool       *config.Tool
		sent, seen string
	}{
		{mcp, "resources/read", "resources/read"}, {mcp, "acme/dropTable", "acme/dropTable"}, {mcp, "getReport", "getReport"},
		{plainTool, "delete", "DELETE"},
	} {
		d, o := deciding(0)
		asked := refundOf(`{"Amount":1}`)
		asked.Tool, asked.Method, asked.Path, asked.Query = "", c.sent, "/Prod", "dryRun=1"
		wantPass(t, d.Ask(t.Context(), asked, c.tool))
		for _, want := range []string{`"action":{"name":"` + c.seen + `"`, `"method":"` + c.seen + `"`, `"/Prod"`, `"dryRun"`, `"Amount"`} {
			if !strings.Contains(o.questions[0], want) {
				t.Errorf("%s: no %s in %s", c.sent, want, o.questions[0])
			}
		}
	}
}
