package route

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func mustSplit(t *testing.T, escaped string) Path {
	t.Helper()
	p, err := Split(escaped)
	if err != nil {
		t.Fatalf("Split(%q): %v", escaped, err)
	}
	return p
}

func TestSplit(t *testing.T) {
	for _, c := range []struct{ escaped, strict, loose string }{
		{"", "/", "/"},
		{"//a///b/", "/a/b", "/a/b"},
		{"/%61/B%20c", "/a/B c", "/a/B c"},
		{"/a%2fb", "/a%2Fb", "/a/b"},
		{"/a%252Fb", "/a%252Fb", "/a/b"},
		{`/a%5Cb`, `/a\b`, "/a/b"},
		{"/a;v=1/b", "/a;v=1/b", "/a/b"},
		{"/a%20/%09b", "/a /\tb", "/a/b"},
		{"/100%25", "/100%25", "/100%25"},
		{"/.well-known/a..b/...", "/.well-known/a..b/...", "/.well-known/a..b/..."},
	} {
		p := mustSplit(t, c.escaped)
		if p.String() != c.strict || p.Loose().String() != c.loose {
			t.Errorf("%q reads as %q and loosely %q, want %q and %q", c.escaped, p, p.Loose(), c.strict, c.loose)
		}
		if got, want := p.Equal(p.Loose()), c.strict == c.loose; got != want {
			t.Errorf("%q: Equal to its loose reading = %v, want %v", c.escaped, got, want)
		}
		if again := mustSplit(t, p.String()); !again.Equal(p) {
			t.Errorf("%q does not survive String: %q", c.escaped, again)
		}
	}
}

func TestSplitRefuses(t *testing.T) {
	for want, paths := range map[string][]string{
		"segment": {
			"/.", "/a/../b", "/a/./b", "/%2e%2E/b", "/.%2e", "/%252e%252e/b", "/a%2F..%2Fb", `/a\..\b`, "/a%5C..", "/..;x/b", "/..%20/b",
		},
		"NUL":            {"/a%00"},
		"percent-escape": {"/a%", "/a%zz"},
	} {
		for _, path := range paths {
			if _, err := Split(path); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Split(%q) = %v, want an error with %q", path, err, want)
			}
		}
	}
}

func TestNoSpellingDodgesAPattern(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pattern := mustParse(t, "POST /orders/{id}/refunds")
	for range 2000 {
		var spelt strings.Builder
		for _, c := range "/orders/42/refunds" {
			if c >= 'a' && random.IntN(2) == 0 {
				c -= 'a' - 'A'
			}
			switch {
			case c == '/':
				spelt.WriteString(strings.Repeat("/", 1+random.IntN(3)))
			case random.IntN(3) == 0:
				fmt.Fprintf(&spelt, "%%%02x", c)
			default:
				spelt.WriteRune(c)
			}
		}
		path := spelt.String() + strings.Repeat("/", random.IntN(3))
		if params, ok := pattern.Match("POST", mustSplit(t, path)); !ok || params["id"] != "42" {
			t.Fatalf("%q gives %v, %v", path, params, ok)
		}
	}
}
