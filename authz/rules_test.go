package authz

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

const typicalPolicy = `
auth: {}
rules:
  - {name: no-prod-deletes, when: 'method == "DELETE" && path.startsWith("/prod/")', then: deny}
  - {name: tripwire, when: 'path == "/export-all"', then: halt}
upstreams:
  billing:
    url: http://127.0.0.1:1
    allow: '"billing" in scopes'
    tools:
      refund: {match: "POST /orders/{order}/refunds", allow: args.amount <= 5000}
`

func judgedRefund(body string) *call.Call {
	return &call.Call{
		Method: "POST", Path: "/orders/ord_17/refunds", Params: map[string]string{"order": "ord_17"}, Effect: call.Write,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: call.Body{Bytes: []byte(body), Args: []byte(body)},
		Caller: call.Caller{Agent: "bot", Scopes: []string{"orders", "billing"}},
	}
}

func parsePolicy(text string) (*config.Config, *config.Tool) {
	cfg := must(config.Parse([]byte(text), "c.yaml", "/", config.Overrides{}))
	return cfg, cfg.Upstreams[0].Tools[0]
}

func BenchmarkJudge(b *testing.B) {
	cfg, tool := parsePolicy(typicalPolicy)
	c := judgedRefund(`{"amount":1250.5,"currency":"EUR","reason":"requested_by_customer","reference":"rf_2026_000184",` +
		`"customer":{"id":"cus_8f31a2","email":"ann@shop.example","country":"NL"},"items":[{"sku":"A-100","count":2},` +
		`{"sku":"B-220","count":1}],"note":"The parcel came late and the box was damaged on one side."}`)
	b.ReportAllocs()
	for b.Loop() {
		if verdict := Judge(cfg.Rules, c, tool, expr.For(c)); verdict.Problem != nil {
			b.Fatal(verdict.Problem.Detail)
		}
	}
}

func TestWhichRefusalComesFirst(t *testing.T) {
	t.Parallel()
	cfg, tool := parsePolicy(`
auth: {}
rules:
  - {name: first, when: has(args.a), then: deny}
  - {name: second, when: has(args.b), then: deny}
  - {name: wire, when: has(args.wire) && args.wire > 0, then: halt}
upstreams:
  u:
    url: http://127.0.0.1:1
    tools: {t: {match: POST /x, allow: args.n < 5, schema: {args: {properties: {n: {type: integer}}}}}}
`)
	for body, want := range map[string]string{
		`{"n":1}`:                "",
		`{"n":9}`:                "denied u.t.allow",
		`{"n":9.5}`:              "denied u.t.allow",
		`{"n":"1"}`:              "invalid_arguments u.t.schema",
		`{"n":9,"b":1,"a":1}`:    "denied first",
		`{"a":1,"wire":1}`:       "denied wire halt",
		`{"n":1,"wire":"wrong"}`: "denied wire",
		`{"n":1,"N":1}`:          "bad_request ",
	} {
		c, got := judgedRefund(body), ""
		verdict := Judge(cfg.Rules, c, tool, expr.For(c))
		if p := verdict.Problem; p != nil {
			got = string(p.Code) + " " + p.Rule
		}
		if verdict.Halt {
			got += " halt"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestAnswersThatCannotBeCheckedAreWithheld(t *testing.T) {
	t.Parallel()
	cfg, tool := parsePolicy(strings.Replace(typicalPolicy, "rules:", "rules:\n  - {name: r, stage: result, when: 'has(result.k) && result[result.k]', then: deny}", 1))
	gzip := http.Header{"Content-Encoding": {"gzip"}}
	for name, c := range map[string]struct {
		response call.Response
		withheld bool
	}{
		"clean":                 {call.Response{Status: 200, Body: []byte(`{}`)}, false},
		"a coding with no body": {call.Response{Status: 304, Header: gzip}, false},
		"a broken coding":       {call.Response{Status: 200, Header: gzip, Body: []byte(`{}`)}, true},
		"too large":             {call.Response{Status: 200, Partial: true}, true},
		"a range":               {call.Response{Status: 206, Body: []byte(`{}`)}, true},
		"an error that quotes":  {call.Response{Status: 200, Body: []byte(`{"k":"hidden"}`)}, true},
	} {
		p := JudgeAnswer(cfg, tool, expr.For(judgedRefund("{}")), &c.response, call.Done).Problem
		if (p != nil) != c.withheld || p != nil && (p.Outcome != call.Done || strings.Contains(p.Detail, "hidden")) {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}
