package config_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

var harmlessValue = regexp.MustCompile(`^\w+$`)

// templateChecker fills two values into a path, a query, a body and a name, and
// reads them back as an upstream would.
func templateChecker(tb testing.TB) func(t rapid.TB, a, b string) {
	cfg, err := config.Parse([]byte(`{auth: {}, upstreams: {api: {url: "http://tool.example", tools: {make: {match: POST /make,
		lock: "{{ args.a }}:{{ args.b }}",
		undo: {request: "POST /o/{{ args.a }}/end?q={{ args.b }}&last=1", args: {a: "{{ args.a }}", both: "{{ args.a }}-{{ args.b }}"}}}}}}}`),
		"test.yaml", tb.TempDir(), config.Overrides{})
	if err != nil {
		tb.Fatal(err)
	}
	tool := cfg.Upstreams[0].Tools[0]
	callWith := func(a, b string) *call.Call {
		args, _ := json.Marshal(map[string]string{"a": a, "b": b}) // valid UTF-8
		return &call.Call{Body: call.Body{Bytes: args, Args: args}}
	}
	return func(t rapid.TB, a, b string) {
		a, b = strings.ToValidUTF8(a, "?"), strings.ToValidUTF8(b, "?")
		one, errOne := tool.Lock.Name(expr.For(callWith(a+":"+b, a)))
		other, errOther := tool.Lock.Name(expr.For(callWith(a, b+":"+a)))
		if errOne == nil && errOther == nil && one == other {
			t.Fatalf("two pairs are both named %q", one)
		}

		c := callWith(a, b)
		side, err := tool.Undo.Fill(c, tool, "", expr.For(c))
		if err != nil {
			if harmlessValue.MatchString(a) && harmlessValue.MatchString(b) {
				t.Fatalf("%q and %q are refused: %v", a, b, err)
			}
			return
		}
		u, err := url.Parse("http://tool.example" + side.Path + "?" + side.Query)
		if err != nil {
			t.Fatal(err)
		}
		var got struct {
			Path  []string
			Query url.Values
			Body  map[string]string
		}
		want := got
		want.Path, want.Query, want.Body = []string{"", "o", a, "end"}, url.Values{"q": {b}, "last": {"1"}}, map[string]string{"a": a, "both": a + "-" + b}
		// JoinPath cleans the path, as many routers do.
		for segment := range strings.SplitSeq(u.JoinPath().EscapedPath(), "/") {
			decoded, _ := url.PathUnescape(segment) // u was parsed
			got.Path = append(got.Path, decoded)
		}
		got.Query, err = u.Query(), json.Unmarshal(side.Body, &got.Body)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatalf("%s?%s %s: %v (-want +got):\n%s", side.Path, side.Query, side.Body, err, diff)
		}
	}
}

func TestAValueStaysOneValue(t *testing.T) {
	check := templateChecker(t)
	value := proptest.Joined(5, "a", "1", "/", "..", ".", "?", "#", "&last=2", "%2F", "%", "+", " ", ";", `","a":"`, `\`, "\r\n", "\x00", "é", "{{ agent }}", ":")
	proptest.Check(t, func(t *rapid.T) { check(t, value.Draw(t, "a"), value.Draw(t, "b")) })
}

func FuzzTemplates(f *testing.F) {
	check := templateChecker(f)
	for _, value := range []string{"a", "", "..", "a/b?c#d", "1&last=2", `","a":"`, "%2e%2e"} {
		f.Add(value, "b")
		f.Add("a", value)
	}
	f.Fuzz(func(t *testing.T, a, b string) { check(t, a, b) })
}
