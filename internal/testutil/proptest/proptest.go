// Package proptest runs property tests that give the same verdict every time.
package proptest

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// init fixes rapid's seed. Flags are parsed later, so -rapid.seed=0 still tries other cases.
// With a fixed seed a failure repeats by itself, so rapid need not save it in a file.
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

// Joined generates strings by joining random pieces. most is the largest number of pieces in
// one string.
func Joined(most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most), func(parts []string) string { return strings.Join(parts, "") })
}
