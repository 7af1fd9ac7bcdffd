package audit

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// linesOf leaves out what may differ: a BOM, line ends and empty lines.
func linesOf(file string) (lines []string) {
	for line := range strings.SplitSeq(strings.TrimPrefix(file, "\uFEFF"), "\n") {
		if line = strings.TrimSuffix(line, "\r"); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// editChecker replaces cut bytes of an export, at a distance from its end. The
// result must verify as an export exactly if its lines are the same.
func editChecker(tb testing.TB) (size int, check func(t rapid.TB, back, cut int, insert string)) {
	w := memoryWorld(tb)
	w.copyOf("a", "b")
	w.copyOf("c")
	export, keys := string(w.idle(Options{}).exported()), w.keys.PublicKeys()
	return len(export), func(t rapid.TB, back, cut int, insert string) {
		at := len(export) - back%(len(export)+1)
		edited := export[:at] + insert + export[min(at+cut, len(export)):]
		report, err := Verify(strings.NewReader(edited), keys, true)
		passed := err == nil && len(report.Faults) == 0 && report.Sealed
		if passed != slices.Equal(linesOf(edited), linesOf(export)) {
			t.Fatalf("%d bytes after %q became %q: got %+v, %v", cut, export[max(at-30, 0):at], insert, report, err)
		}
	}
}

func TestAnyEditOfAnExportIsNoticed(t *testing.T) {
	t.Parallel()
	size, check := editChecker(t)
	pieces := []string{" ", "\n", "\r", `\n`, `\r`, "=", "0", `"`, `,"x":1`, `,"sig":""`, "{}\n", "\uFEFF", "\xff"}
	proptest.Check(t, func(t *rapid.T) {
		check(t, rapid.IntRange(0, size).Draw(t, "back"), rapid.IntRange(0, size).Draw(t, "cut"), proptest.Joined(2, pieces...).Draw(t, "insert"))
	})
	// The last signature is the one part that no digest covers.
	for back := range sigSize + 2 {
		for _, piece := range pieces {
			check(t, back, 0, piece)
		}
	}
}

func FuzzVerify(f *testing.F) {
	_, check := editChecker(f)
	f.Add(uint16(0), uint16(0), "\r\n")
	f.Add(uint16(9), uint16(1), "-")
	f.Add(uint16(900), uint16(300), `"amount":1`)
	f.Fuzz(func(t *testing.T, back, cut uint16, insert string) { check(t, int(back), int(cut), insert) })
}
