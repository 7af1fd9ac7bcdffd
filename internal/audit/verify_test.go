package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

// copyOf runs a process that stores its records in one batch, and returns its copy.
func (w *world) copyOf(ids ...string) []byte {
	var copied bytes.Buffer
	w.idle(Options{Copy: &copied}).enqueue(ids...).run().stop()
	return copied.Bytes()
}

func sampleExport(t *testing.T) (*replica, []byte) {
	w := memoryWorld(t)
	w.copyOf("a", "b")
	w.copyOf("c")
	r := w.idle(Options{})
	r.intact(3, 2)
	return r, r.exported()
}

func TestEveryChangeToAnExportFails(t *testing.T) {
	t.Parallel()
	r, export := sampleExport(t)
	fails := func(what string, at int, parts ...[]byte) {
		t.Helper()
		if report := r.verifyFile(slices.Concat(parts...), true); len(report.Faults) == 0 {
			t.Errorf("%s at %d passed: %+v", what, at, report)
		}
	}
	for i := range len(export) - 1 {
		fails("a changed byte", i, export[:i], []byte{export[i] ^ 1}, export[i+1:])
		fails("a cut", i, export[:i])
	}
	lines := slices.Collect(bytes.Lines(export))
	for i := range lines {
		fails("a removed line", i, slices.Delete(slices.Clone(lines), i, i+1)...)
		fails("a repeated line", i, slices.Insert(slices.Clone(lines), i, lines[i])...)
		for j := range i {
			moved := slices.Clone(lines)
			moved[i], moved[j] = moved[j], moved[i]
			fails("an exchange", i, moved...)
		}
	}
	equal(t, Report{Records: 3, Chains: 2}, r.verifyFile(slices.Concat(lines[1:len(lines)-1]...), false))
}

func TestAnExportSurvivesWindows(t *testing.T) {
	t.Parallel()
	r, export := sampleExport(t)
	crlf := bytes.ReplaceAll(export, []byte("\n"), []byte("\r\n"))
	files := [][]byte{crlf, append([]byte("\uFEFF"), crlf...), bytes.TrimSpace(export), append(bytes.Clone(export), '\n')}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf)
		must(t, err)
		files = append(files, wide)
	}
	for _, file := range files {
		equal(t, Report{Records: 3, Chains: 2, Sealed: true}, r.verifyFile(file, false))
	}
}

// This follows docs/audit.md and shares no code with the package.
func TestTheFormatIsAsDocumented(t *testing.T) {
	t.Parallel()
	r, export := sampleExport(t)
	key := r.keys.PublicKeys()[0]
	equal(t, "ed25519:"+base64.StdEncoding.EncodeToString(key), FormatKey(key))
	link := regexp.MustCompile(`"v":1,"chain":"(\w+)","seq":\d+,"prev":"(\w{64})"`)
	signed := regexp.MustCompile(`^(.*),"sig":"(\w{8}):([^"]+)"}$`)

	lines, hashes, signatures := strings.Split(strings.TrimSuffix(string(export), "\n"), "\n"), map[string][32]byte{}, 0
	for _, text := range lines {
		if m := link.FindStringSubmatch(text); m != nil {
			equal(t, fmt.Sprintf("%x", hashes[m[1]]), m[2])
			hashes[m[1]] = sha256.Sum256([]byte(text))
		}
		if m := signed.FindStringSubmatch(text); m != nil {
			signature, err := base64.StdEncoding.DecodeString(m[3])
			must(t, err)
			equal(t, fmt.Sprintf("%.4x", sha256.Sum256(key)), m[2])
			equal(t, true, ed25519.Verify(key, []byte(m[1]), signature))
			signatures++
		}
	}
	equal(t, []int{2, 3}, []int{len(hashes), signatures})
	last := lines[len(lines)-1]
	want := fmt.Sprintf(`"digest":"%x","records":3,"chains":2,"faults":[]`, sha256.Sum256(export[:len(export)-len(last)-1]))
	if !strings.Contains(last, want) {
		t.Errorf("no %s in %s", want, last)
	}
}

func TestACopyTornAnywhereVerifiesAndCountsOnlySignedRecords(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r, before, torn, after := w.idle(Options{}), w.copyOf("a"), w.copyOf("b", "c"), w.copyOf("d")
	for cut := 1; cut <= len(torn); cut++ {
		want := Report{Records: 1, Chains: 1, Unsigned: len(slices.Collect(bytes.Lines(torn[:cut])))}
		if cut >= len(torn)-1 {
			want = Report{Records: 3, Chains: 2}
		}
		equal(t, want, r.verifyFile(slices.Concat(before, torn[:cut]), false))
		want.Records++
		want.Chains++
		equal(t, want, r.verifyFile(slices.Concat(before, torn[:cut], after), false))
	}
}

func TestChangesToACopy(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r, whole := w.idle(Options{}), w.copyOf("a", "b", "c")
	lines := slices.Collect(bytes.Lines(whole))
	edit := func(text []byte) []byte { return bytes.Replace(text, []byte("40.5"), []byte("99.5"), 1) }
	for _, c := range []struct {
		fault string
		parts [][]byte
	}{
		{"the file is empty", nil},
		{"no signed record", lines[:2]},
		{"seq 1: the records from here to seq 1 are missing", lines[1:]},
		{"seq 2: the records from here to seq 2 are missing", [][]byte{lines[0], lines[1][:30], lines[2]}},
		{"seq 2: this record or the one before it was changed", [][]byte{edit(lines[0]), lines[1], lines[2]}},
		{"seq 3: the signature does not match", [][]byte{lines[0], lines[1], edit(lines[2])}},
		{"seq 1: repeated or out of order", [][]byte{whole, whole}},
		{"line 4: not an audit line", [][]byte{whole, []byte(`{"id":"x","type":"call"}`)}},
		{"line 1: has format 2", [][]byte{bytes.ReplaceAll(whole, []byte(`"v":1`), []byte(`"v":2`))}},
		{"line 4: longer than any audit line", [][]byte{whole, make([]byte, maxLine+1)}},
	} {
		hasFault(t, r.verifyFile(slices.Concat(c.parts...), false), c.fault)
	}
	equal(t, Report{Records: 2, Chains: 1}, r.verifyFile(slices.Concat(lines[1:]...), true))
	equal(t, maxFaults+1, len(r.verifyFile(bytes.Repeat([]byte("junk\n"), 1000), false).Faults))
}

func TestVerifyReportsAFailedRead(t *testing.T) {
	t.Parallel()
	_, err := Verify(iotest.ErrReader(io.ErrClosedPipe), nil, false)
	wantErr(t, io.ErrClosedPipe, err)
}

func TestParseKey(t *testing.T) {
	t.Parallel()
	key := memoryWorld(t).keys.PublicKeys()[0]
	text := FormatKey(key)
	got, err := ParseKey(text + "\r\n")
	must(t, err)
	equal(t, key, got)
	for _, bad := range []string{"", keyPrefix, text[len(keyPrefix):], text[:len(text)-4], text + "AAAA"} {
		if _, err := ParseKey(bad); err == nil {
			t.Errorf("ParseKey(%q) succeeded", bad)
		}
	}
}
