// Package proptest runs property tests that give the same verdict every time.
package proptest

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Flags are parsed after this, so -rapid.seed=0 still tries other cases. A failure
// needs no file to be seen again.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Check is rapid.Check with a fixed seed.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, property)
}

// Joined draws texts made of up to most pieces.
func Joined(most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most), func(parts []string) string { return strings.Join(parts, "") })
}
