package route

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Pattern {
	t.Helper()
	p, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return p
}

func TestParse(t *testing.T) {
	p := mustParse(t, "  put|PATCH \t /a/{x}/v{y}.json/{rest...} ")
	if got, want := p.String(), "put|PATCH /a/{x}/v{y}.json/{rest...}"; got != want {
		t.Errorf("String = %q, want %q", got, want)
	}
	if got, want := p.Params(), []string{"x", "y", "rest"}; !slices.Equal(got, want) {
		t.Errorf("Params = %q, want %q", got, want)
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "write a method and a path",
		"POST":             "write a method and a path",
		"POST orders":      "write a method and a path",
		"GET /a?b=1":       "no query",
		"GET /a b":         "write a method and a path",
		"GET,POST /a":      `several are written "PUT|PATCH"`,
		"GET| /a":          "is not a method",
		"GET /a/:id":       "write {id} in place of :id",
		"GET /a/{id":       "is not a segment",
		"GET /a/id}":       "is not a segment",
		"GET /a/{}":        "is not a segment",
		"GET /a/{x}{y}":    "is not a segment",
		"GET /a/*.json":    "is not a segment",
		"GET /a/x{r...}":   "is not a segment",
		"GET /{x}/{x}":     "{x} stands twice",
		"GET /{x}/{x...}":  "{x} stands twice",
		"GET /*/a":         "nothing may follow",
		"GET /{rest...}/a": "nothing may follow",
		"GET /a/../b":      `".." segment`,
		"GET /100%":        "percent-escape",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestMatch(t *testing.T) {
	type params = map[string]string
	for _, c := range []struct {
		pattern, method, path string
		want                  params // nil for no match
	}{
		{"POST /orders/{id}/refunds", "POST", "/orders/A1/refunds", params{"id": "A1"}},
		{"POST /orders/{id}/refunds", "post", "//ORDERS/A1//%72efunds/", params{"id": "A1"}},
		{"POST /orders/{id}/refunds", "POST", "/orders/a%2Fb/refunds", params{"id": "a/b"}},
		{"POST /orders/{id}/refunds", "GET", "/orders/A1/refunds", nil},
		{"POST /orders/{id}/refunds", "POST", "/orders//refunds", nil},
		{"POST /orders/{id}/refunds", "POST", "/orders/A1/refunds/2", nil},
		{"GET /a", "HEAD", "/a", params{}},
		{"HEAD /a", "GET", "/a", nil},
		{"put|patch /a", "PATCH", "/a", params{}},
		{"/a", "PURGE", "/a", params{}},
		{"* /a", "PURGE", "/a", params{}},
		{"GET /", "GET", "", params{}},
		{"GET /", "GET", "/a", nil},
		{"GET /v{n}.json", "GET", "/V2.JSON", params{"n": "2"}},
		{"GET /v{n}.json", "GET", "/v.json", nil},
		{"GET /v{n}.json", "GET", "/v", nil},
		{"POST /jobs/{id}:cancel", "POST", "/jobs/7%3Acancel", params{"id": "7"}},
		{"GET /files/{path...}", "GET", "/files/a/B/c", params{"path": "a/B/c"}},
		{"GET /files/{path...}", "GET", "/files", params{"path": ""}},
		{"GET /files/*", "GET", "/files/a/b", params{}},
		{"GET /files/*", "GET", "/filesystem", nil},
	} {
		got, ok := mustParse(t, c.pattern).Match(c.method, mustSplit(t, c.path))
		if ok != (c.want != nil) || !maps.Equal(got, c.want) {
			t.Errorf("%q on %s %s = %v, %v; want %v", c.pattern, c.method, c.path, got, ok, c.want)
		}
	}
}

func TestCompare(t *testing.T) {
	mostSpecificFirst := []string{
		"GET /a/b", "GET|PUT /a/b", "/a/b", "GET /a/b/*", "GET /a/{x}.json", "GET /a/{x}", "GET /a", "GET /a/*", "GET /{x}/b", "GET /*", "/*",
	}
	for i, first := range mostSpecificFirst {
		for _, second := range mostSpecificFirst[i+1:] {
			a, b := mustParse(t, first), mustParse(t, second)
			if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
				t.Errorf("%q does not come before %q", first, second)
			}
		}
	}
}

func TestAmbiguous(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"GET /a/{x}", "GET /A/{y}/", true},
		{"/a", "* /a", true},
		{"GET|PUT /a", "PUT|POST /a", true},
		{"GET /a/*", "GET /a/{rest...}", true},
		{"GET /{x}.json", "GET /{y}.JSON", true},
		{"GET /a", "POST /a", false},
		{"GET /a", "/a", false},
		{"GET /a", "GET|PUT /a", false},
		{"GET /a", "GET /b", false},
		{"GET /a", "GET /a/*", false},
		{"GET /a/{x}", "GET /{x}/b", false},
		{"GET /{x}.json", "GET /{x}.xml", false},
	} {
		a, b := mustParse(t, c.a), mustParse(t, c.b)
		if Ambiguous(a, b) != c.want || Ambiguous(b, a) != c.want {
			t.Errorf("Ambiguous(%q, %q) is not %v both ways", c.a, c.b, c.want)
		}
	}
}

func TestOverlappingPatternsAreOrderedOrRefused(t *testing.T) {
	parse := func(text string) *Pattern {
		p, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	if Compare(parse("/{x}.tar.gz"), parse("/{x}.gz")) >= 0 {
		t.Error("the longer suffix does not come first")
	}
	for _, pair := range [][2]string{{"GET /a", "HEAD /a"}, {"/ab{x}", "/{x}yz"}} {
		if !Ambiguous(parse(pair[0]), parse(pair[1])) {
			t.Errorf("%q is not found ambiguous", pair)
		}
	}
}
