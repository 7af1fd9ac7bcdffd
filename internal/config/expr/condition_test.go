package expr

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// post is a call by the agent bot, for the user Ann, with a JSON body or none.
func post(target, body string) *call.Call {
	path, query, _ := strings.Cut(target, "?")
	c := &call.Call{Method: "POST", Path: path, Query: query, Header: http.Header{}, Caller: call.Caller{Agent: "bot", User: "Ann"}}
	if body != "" {
		c.Body.Bytes, c.Body.Args = []byte(body), []byte(body)
	}
	return c
}

func with(c *call.Call, change func(*call.Call)) *call.Call {
	change(c)
	return c
}

func form(body, args string) *call.Call {
	return with(post("/", args), func(c *call.Call) {
		c.Body.Bytes = []byte(body)
		c.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	})
}

func param(value string) *call.Call {
	return with(post("/envs/x", ""), func(c *call.Call) { c.Params = map[string]string{"env": value} })
}

// want is true, false, or a part of the error.
func wantAnswer(t *testing.T, what string, holds bool, err error, want string) {
	t.Helper()
	got := strconv.FormatBool(holds)
	if err != nil {
		got = err.Error()
	}
	if got != want && (err == nil || want == "true" || want == "false" || !strings.Contains(got, want)) {
		t.Errorf("%.200s: got %s, want %s", what, got, want)
	}
}

type conditionCase struct {
	source string
	call   *call.Call
	want   string
}

func wantAny(t *testing.T, cases []conditionCase) {
	t.Helper()
	for _, c := range cases {
		holds, err := must(CompileCondition(c.source, BeforeSending)).Any(For(c.call))
		wantAnswer(t, c.source+" on "+c.call.Path+" "+c.call.Query+" "+c.call.Params["env"]+string(c.call.Body.Bytes), holds, err, c.want)
	}
}

func TestNoSpellingOfAPathDodgesARefusal(t *testing.T) {
	for source, paths := range map[string][]string{
		`path.startsWith("/prod/")`:                    {"/prod/x", "/PROD/x", "//prod//x", "/%70rod/x", "/prod%2Fx", "/prod;a/x", "/%2570rod/x", "/prod/", `/prod%5Cx`},
		`path == "/Keys"`:                              {"/keys", "/KEYS/", "/%E2%84%AAey%C5%BF", "/keys%20"},
		`path.matches("^/v[0-9]+/users?/[a-z]+$")`:     {"/V1/user/ann", "/v1/USER/ANN"},
		`method == "POST" && path.endsWith("post")`:    {"/POST", "/rePOST"},
		`["/a/", "/b/"].exists(p, path.startsWith(p))`: {"/B/x"},
	} {
		for _, path := range paths {
			wantAny(t, []conditionCase{{source, post(path, ""), "true"}})
		}
		wantAny(t, []conditionCase{{source, post("/Production/x", ""), "false"}})
	}
	for _, value := range []string{"prod", "PROD", "prod;x", "Prod ", "%70rod"} {
		wantAny(t, []conditionCase{{`params.env == "prod" && agent != "PROD"`, param(value), "true"}})
	}
}

func TestAPermissionNeedsEverySpelling(t *testing.T) {
	for _, c := range []conditionCase{
		{`!path.startsWith("/admin")`, post("/ADMIN", ""), "false"},
		{`path.startsWith("/orders/")`, post("/ORDERS/1", ""), "false"},
		{`path.startsWith("/orders/")`, post("/orders/AB1", ""), "true"},
		{`path.matches("^/orders/[A-Z]+$")`, post("/orders/AB", ""), "true"},
		{`path == "/users/" + user`, post("/users/Ann", ""), "true"},
		{`params.env == user`, param("Ann"), "true"},
		{`params.env == "100%"`, param("100%"), "true"},
		{`params.env != "prod"`, param("prod;x"), "false"},
	} {
		holds, err := must(CompileCondition(c.source, BeforeSending)).All(For(c.call))
		wantAnswer(t, c.source, holds, err, c.want)
	}
}

func TestNoSpellingOfAnArgumentDodgesARefusal(t *testing.T) {
	for _, source := range []string{
		`has(args.force) && args.force == true`, `args.?force.orValue(false) == true`,
		`"force" in args && !(true != args["force"])`, `args[?"force"].hasValue() && args.force == true`,
	} {
		wantAny(t, []conditionCase{
			{source, post("/", `{"\u0066orce":true}`), "true"},
			{source, post("/?force=true", `{"force":true}`), "true"},
			{source, post("/?page=1", `{}`), "false"},
			{source, post("/", ""), "false"},
			{source, post("/", `{"force":"false"}`), "false"},
			{source, post("/", `{"force":null}`), "false"},
			{source, with(post("/?force=true", ""), func(c *call.Call) { c.Method = "GET" }), "false"},
			{source, post("/", `{"FORCE":true}`), `"FORCE" must be spelled "force"`},
			{source, post("/", `{"force":false,"Force":true}`), "stands twice"},
			{source, post("/", `{"force":"True"}`), "must be sent as the JSON true"},
			{source, post("/", `{"force":1}`), "must be sent as the JSON true"},
			{source, post("/?force=true", `{"force":false}`), "different values"},
			{source, post("/?force=true", `{}`), "stands in the query"},
			{source, post("/?a=1;Force=true", ""), "stands in the query"},
			{source, form("force=on", `{"force":"on"}`), "must be sent as the JSON true"},
			{source, form("force=no&force=on", `{"force":["no","on"]}`), "more than once"},
			{source, form("force[]=on", `{"force[]":"on"}`), "brackets"},
			{source, with(post("/", ""), func(c *call.Call) { c.Body.Bytes = []byte("<force/>") }), "neither JSON nor a form"},
		})
	}
}

func TestVariables(t *testing.T) {
	headers := with(post("/", ""), func(c *call.Call) { c.Header = http.Header{"X_env": {"prod"}, "X-Two": {"a"}, "X_two": {"b"}} })
	delegated := with(post("/", ""), func(c *call.Call) { c.Caller.Claims = []byte(`{"act":{"sub":"bot","act":{"sub":"boss"}}}`) })
	wantAny(t, []conditionCase{
		{`args.n > 100`, post("/", `{"n":100.5}`), "true"},
		{`args.n > 99.5 && args.n == 100 && args.n + 1 == 101`, post("/", `{"n":1e2}`), "true"},
		{`args.n > 100`, post("/", `{"n":1e999}`), "true"},
		{`args.n == 9007199254740992`, post("/", `{"n":9007199254740993}`), "false"},
		{`args.n == 42`, post("/", `{"n":"42.0"}`), "must be sent as the JSON 42"},
		{`args.n == 0`, post("/", `{"n":"none"}`), "false"},
		{`args.n > 100`, post("/", `{"n":"900"}`), "wrong type"},
		{`args.n > 100`, post("/", `{}`), "no such key: n"},
		{`args.n`, post("/", `{"n":1}`), "does not give true or false"},
		{`query.a == "1"`, post("/?a=1&b=1&b=2", ""), "true"},
		{`query.?b.orValue("") == "2"`, post("/?b=1&B=2", ""), "more than once"},
		{`has(query.a)`, form("a=1", `{"a":"1"}`), "stands in the form"},
		{`has(query.a)`, form("b=1", `{"b":"1"}`), "false"},
		{`has(query.a)`, post("/?a=%zz", ""), "malformed"},
		{`headers["X-Env"] == "prod"`, headers, "true"},
		{`"x-two" in headers`, headers, "more than once"},
		{`claims.act.sub == "bot" && !has(claims.act.act)`, delegated, "true"},
		{`body.contains("drop table")`, post("/", `{"q":["drop\u0020table"]}`), "true"},
		{`text(args) == "to: a\nb\n"`, form("to=a&to=b", `{"to":["a","b"]}`), "true"},
		{`has_secret(args)`, post("/", `{"a":["gh`+`p_`+strings.Repeat("a1B2", 9)+`"]}`), "true"},
		{`has_secret(args)`, post("/", `{"a":"hello"}`), "false"},
	})
}

func TestEvaluationIsBounded(t *testing.T) {
	list := func(item string, n int) *call.Call { return post("/", `{"l":[`+strings.Repeat(item+",", n)+item+`]}`) }
	wantAny(t, []conditionCase{
		{`args.l.all(a, args.l.all(b, a == b))`, list("1", 5000), "too costly"},
		{`args.l.all(a, text(args.l) == "")`, list("[]", 50_000), "too costly"}, // cheap by CEL's count
		{`size(args.l) > 0`, list("1", maxValues), "too many to judge"},
	})
}

func TestCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		`agent ==`:          "does not compile at character 9",
		`agnet == "a"`:      "undeclared reference to 'agnet'",
		`agent == 1`:        "no matching overload for '_==_'",
		`result.ok`:         "no result yet",
		`agent`:             "must give true or false",
		`path.matches("(")`: "does not compile",
	} {
		_, err := CompileCondition(source, BeforeSending)
		wantAnswer(t, source, false, err, want)
	}
}

func TestResultsAndWhatIsDecidedWithoutThem(t *testing.T) {
	v := For(post("/", ""))
	for source, want := range map[string]bool{
		`agent == "else" && result.bad`: true, `result.bad && agent == "else"`: true, `args.x == 1 || result.bad`: false,
		`has(result.bad)`: false, `result.?bad.orValue(false)`: false, `has_secret(result)`: false, `status == 200`: false,
	} {
		if _, decided, _ := must(CompileCondition(source, AfterAnswer)).Decided(v); decided != want {
			t.Errorf("%s: decided is %t", source, decided)
		}
	}
	bad := must(CompileCondition(`has(result.bad)`, AfterAnswer))
	for body, want := range map[string]string{`{"bad":1}`: "true", "\ufeff" + `{"bad":1}`: "true", `{}`: "false", `{"a":1,"a":2}`: "twice"} {
		holds, err := bad.Any(v.WithAnswer(200, []byte(body)))
		wantAnswer(t, body, holds, err, want)
	}
}

func TestMCPMethodAndJSONInText(t *testing.T) {
	c := with(post("/", `{"text":"{\"id\":7}"}`), func(c *call.Call) { c.Method = "resources/read" })
	holds, err := must(CompileCondition(`method == "resources/read" && json(args.text).id == 7`, BeforeSending)).All(For(c))
	wantAnswer(t, "the condition", holds, err, "true")
}
