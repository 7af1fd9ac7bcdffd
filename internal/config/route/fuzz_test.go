package route

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

var (
	anEscape   = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	dotSegment = regexp.MustCompile(`(^|[/\\])\s*\.\.?\s*([/\\;]|$)`)
	// Each pattern, and the same as a regular expression over segments that end in NUL.
	patternOracles = map[string]*regexp.Regexp{
		"/ks/{id}":     regexp.MustCompile(`^(?i)ks\x00([^\x00]+)\x00$`),
		"/k{id}s":      regexp.MustCompile(`^(?i)k([^\x00]+)s\x00$`),
		"/{id}/s":      regexp.MustCompile(`^(?i)([^\x00]+)\x00s\x00$`),
		"/ks/{id...}":  regexp.MustCompile(`^(?is)ks\x00(.*?)\x00?$`),
		"/{id}.json/*": regexp.MustCompile(`^(?i)([^\x00]+)\.json\x00`),
	}
)

// forgivinglyDecoded leaves a broken escape as it is, as many servers do.
func forgivinglyDecoded(text string) string {
	return anEscape.ReplaceAllStringFunc(text, func(escape string) string {
		b, _ := hex.DecodeString(escape[1:])
		return string(b)
	})
}

func checkPath(t rapid.TB, escaped string) {
	p, err := Split(escaped)
	if err != nil {
		if !strings.ContainsAny(escaped, "%.\x00") {
			t.Fatalf("%q is refused: %v", escaped, err)
		}
		return
	}
	if once := forgivinglyDecoded(escaped); dotSegment.MatchString(once) || dotSegment.MatchString(forgivinglyDecoded(once)) {
		t.Fatalf("%q holds a dot segment", escaped)
	}
	var plain, respelled string
	for _, segment := range slices.DeleteFunc(strings.Split(escaped, "/"), func(s string) bool { return s == "" }) {
		segment = forgivinglyDecoded(segment)
		plain += segment + "\x00"
		respelled += "//" + strings.ReplaceAll(fmt.Sprintf(" % x", segment), " ", "%") + "/"
	}
	for _, spelling := range []string{p.String(), respelled} {
		if again, err := Split(spelling); err != nil || !again.Equal(p) {
			t.Fatalf("%q and %q are not one path: %v", escaped, spelling, err)
		}
	}
	for text, oracle := range patternOracles {
		pattern, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		params, ok := pattern.Match("POST", p)
		want := oracle.FindStringSubmatch(plain)
		if utf8.ValidString(plain) && (ok != (want != nil) || ok && params["id"] != strings.ReplaceAll(want[1], "\x00", "/")) {
			t.Fatalf("%s on %q: got %t %q, want %q", text, escaped, ok, params, want)
		}
	}
}

func TestPathsMatchAsARegularExpressionWould(t *testing.T) {
	segment := rapid.OneOf(
		rapid.SampledFrom([]string{"ks", "KS", "s", "%6bs", "k1s", "a.JSON", "\u212a1\u017f", ""}),
		proptest.Joined(4, "k", "S", "\u017f", ".", "%2e", "%252e", "%2F", "%252f", "%25", `\`, ";", "%20", ".json"))
	proptest.Check(t, func(t *rapid.T) {
		checkPath(t, "/"+strings.Join(rapid.SliceOfN(segment, 1, 3).Draw(t, "segments"), "/"))
	})
}

func FuzzPath(f *testing.F) {
	for _, path := range []string{"/ks/1", "//KS/a%2Fb/", "/k1s", "/a.json/b", "/a/..;x/b", "/\u212a1\u017f", "/%252e%252e%252f%25"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) { checkPath(t, path) })
}
