package redact_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

func TestMask(t *testing.T) {
	m := redact.NewMasker([]string{`a/b "c`, "abcd", "cdef", ""})
	for in, want := range map[string]string{
		`x a/b "c y`:      `x ****** y`,
		`"a\/b \"c"`:      `"********"`,
		`?a%2fb+%22c&`:    `?**********&`,
		`abcdef and abcd`: `****** and ****`,
		`abc`:             `abc`,
	} {
		b := []byte(in)
		if found := m.Mask(b); string(b) != want || found != (in != want) {
			t.Errorf("%s: %s, %v", in, b, found)
		}
	}
}

func TestWriterHoldsOnlyTheStartOfASecret(t *testing.T) {
	var out bytes.Buffer
	w := redact.NewMasker([]string{"secret"}).Writer(&out)
	for _, step := range [][2]string{{"100%", "100%"}, {" sec", " "}, {"ond sec", "second "}, {"ret", "******"}, {"se", ""}} {
		_, err := io.WriteString(w, step[0])
		must(t, err)
		if got := string(out.Next(100)); got != step[1] {
			t.Fatalf("after %q: %q", step[0], got)
		}
	}
	must(t, w.Close())
	if out.String() != "se" {
		t.Errorf("after Close: %q", out.String())
	}
}

func TestWriterEqualsMaskHoweverItIsSplit(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	pick := func(n int, pieces ...string) string {
		var s strings.Builder
		for range n {
			s.WriteString(pieces[rng.IntN(len(pieces))])
		}
		return s.String()
	}
	for range 20000 {
		secrets := []string{pick(4, "a", "b", "/"), pick(5, "a", "b"), pick(4, "a", "%", `\`)}
		m := redact.NewMasker(secrets)
		in := pick(20, append(secrets, "a", "b", "/", "%2F", `\/`, `\u002f`, "%25", `\\`)...)
		want := []byte(in)
		m.Mask(want)
		var out bytes.Buffer
		w, chunks := m.Writer(&out), []byte(in)
		for rest := chunks; len(rest) > 0; {
			n, err := w.Write(rest[:rng.IntN(min(len(rest), 9)+1)])
			must(t, err)
			rest = rest[n:]
		}
		must(t, w.Close())
		if out.String() != string(want) || string(chunks) != in {
			t.Fatalf("secrets %q in %s:\ngot  %s\nwant %s", secrets, in, &out, want)
		}
	}
}

func TestWriterReportsErrors(t *testing.T) {
	pr, pw := io.Pipe()
	must(t, pr.Close())
	w := redact.NewMasker([]string{"secret"}).Writer(pw)
	if _, err := io.WriteString(w, "a sec"); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Close(), io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
