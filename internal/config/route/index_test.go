package route

import (
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	found := 0
	for range 300 {
		var index Index
		var patterns []*Pattern
		for range rng.IntN(12) {
			text := pick("GET", "POST", "*") + " "
			for i := range rng.IntN(3) + 1 {
				name := string(rune('p' + i))
				text += "/" + pick("a", "Ks", "b", "{"+name+"}", "k{"+name+"}")
			}
			p, err := Parse(text + pick("", "", "/*"))
			if err != nil {
				t.Fatal(err)
			}
			index.Add(p)
			patterns = append(patterns, p)
		}
		for range 30 {
			method, text := pick("GET", "HEAD", "POST"), ""
			for range rng.IntN(5) {
				text += "/" + url.PathEscape(pick("a", "A", "ks", "\u212A\u017F", "b", "c", "\xff"))
			}
			path, _ := Split(text)
			want := slices.IndexFunc(patterns, func(p *Pattern) bool { _, ok := p.Match(method, path); return ok })
			got, params, ok := index.Find(0, method, path)
			if ok != (want >= 0) || ok && got != want {
				t.Fatalf("%s %s among %v: got %d, %t; want %d", method, text, patterns, got, ok, want)
			}
			if ok {
				if wanted, _ := patterns[want].Match(method, path); !maps.Equal(params, wanted) {
					t.Fatalf("%s %s: got %v, want %v", method, text, params, wanted)
				}
				found++
			}
		}
	}
	if found < 1000 {
		t.Errorf("only %d requests fitted a pattern", found)
	}
}

// A rune that folded otherwise than EqualFold has it would let a path dodge its tool.
func TestFoldAgreesWithEqualFold(t *testing.T) {
	for r := range rune(unicode.MaxRune) {
		if other := unicode.SimpleFold(r); other != r && strings.EqualFold(string(r), string(other)) && fold(string(r)) != fold(string(other)) {
			t.Errorf("%U and %U fold differently", r, other)
		}
	}
}
