package httptool

import (
	"strings"
	"testing"
)

func TestADigestLeavesOutOnlyTheBoundary(t *testing.T) {
	digest := func(boundary string, pieces ...string) string {
		sum, err := digestOf(strings.NewReader(strings.Join(pieces, "--"+boundary)), boundary)
		if err != nil {
			t.Fatal(err)
		}
		return string(sum)
	}
	for size := windowSize - 40; size < windowSize+5; size++ { // a delimiter at each place around a window's end
		long := strings.Repeat("x", size)
		want := digest("one", long, "ab", "c")
		if digest("a-longer-boundary", long, "ab", "c") != want {
			t.Errorf("after %d bytes, the boundary counts", size)
		}
		if digest("one", long, "a", "bc") == want || digest("one", long, "ab", "d") == want {
			t.Errorf("after %d bytes, other parts have the same digest", size)
		}
	}
}

func TestAMethodFieldIsFoundInAnySpelling(t *testing.T) {
	for text, want := range map[string]bool{
		"&_method=DELETE":                                 true,
		";%5F%6dethod=DELETE":                             true,
		`{"\u005fmethod":"DELETE"} x`:                     true,
		"{_method : 'DELETE'}":                            true,
		"; name=_method\r\n":                              true,
		"\"\x00_\x00m\x00e\x00t\x00h\x00o\x00d\x00\"\x00": true,
		"&payment_method=card":                            false,
		`{"_methods":1,"a":"_method x"}`:                  false,
		"&_metho":                                         false,
	} {
		for _, before := range []int{0, windowSize - longestSpelling - 3, windowSize - 3} {
			if got := mentionsMethod(strings.NewReader(strings.Repeat("x", before) + text)); got != want {
				t.Errorf("%q after %d bytes: got %t", text, before, got)
			}
		}
	}
}
