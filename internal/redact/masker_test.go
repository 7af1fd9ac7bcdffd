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
	t.Parallel()
	m := redact.NewMasker([]string{`a/b "c`, "abc-123", "123-xyz", "postgres", "root", "p@ss", ""})
	for in, want := range map[string]string{
		`x a/b "c y`:     `x tgwxx* y`,
		`"a\/b \"c"`:     `"tgwxx***"`,
		`?a%2fb+%22c&`:   `?tgwxx*****&`,
		`abc-123-xyz`:    `tgwxx******`,
		`abc-123abc-123`: `tgwxx**tgwxx**`,
		`abc-12`:         `abc-12`,

		`postgres://postgres:postgres@db/postgres`: `postgres://postgres:tgwxx***@db/postgres`,
		`"postgres:\/\/app:postgres\u0040db"`:      `"postgres:\/\/app:tgwxx***\u0040db"`,
		`?to=pg%3A%2F%2Fapp%3Apostgres%40db`:       `?to=pg%3A%2F%2Fapp%3Atgwxx***%40db`,
		`mysql://root:root@db`:                     `mysql://tgwxx****@db`,
		`amqp://guest:p%40ss@db`:                   `amqp://guest:tgwxx*@db`,
		`Basic YWRtaW46cG9zdGdyZXM=, and`:          `Basic tgwxx***************, and`,
		`Basic YW5uOmFiYy0xMjM=`:                   `Basic tgwxx***********`,
	} {
		b := []byte(in)
		if found := m.Mask(b); string(b) != want || found != (in != want) || redact.HoldsMask(b) != found {
			t.Errorf("%s: %s, %v", in, b, found)
		}
	}
}

func TestWeakPasswordStaysInOrdinaryText(t *testing.T) {
	t.Parallel()
	m := redact.NewMasker([]string{"postgres", "Administrator", "ADMIN", "12345678", "true"})
	for _, text := range []string{
		`{"image":"postgres:16","postgres_version":16,"id":12345678,"up":true}`, "chown postgres:postgres /data", "Administrator ADMIN",
		"mailto:postgres@example.com", "npm:postgres@3", "postgres://postgres@db/postgres", "postgres://app:other@db", "Basic usage of postgres",
		"Basic YWRtaW46b3RoZXI=", "https://example.com/a:postgres@b",
	} {
		if b := []byte(text); m.Mask(b) {
			t.Errorf("%s became %s", text, b)
		}
	}
	for _, strong := range []string{"hunter2", "xkqjzpwm", "masterKey", "correcthorsebattery", "123456789012"} {
		if !redact.NewMasker([]string{strong}).Mask([]byte(strong)) {
			t.Errorf("%s was taken for a weak password", strong)
		}
	}
}

func TestWriterHoldsOnlyTheStartOfASecret(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	w := redact.NewMasker([]string{"secret-1"}).Writer(&out)
	for _, step := range [][2]string{{"100%", "100%"}, {" sec", " "}, {"ond sec", "second "}, {"ret-1", "tgwxx***"}, {"se", ""}} {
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
	t.Parallel()
	rng := rand.New(rand.NewPCG(3, 4))
	pick := func(n int, pieces ...string) string {
		var s strings.Builder
		for range n {
			s.WriteString(pieces[rng.IntN(len(pieces))])
		}
		return s.String()
	}
	for range 20000 {
		secrets := []string{pick(6, "a", "b", "/"), pick(7, "a", "1"), pick(6, "a", "%", `\`), "abab"}
		m := redact.NewMasker(secrets)
		in := pick(20, append(secrets, "a", "b", "/", "%2F", `\/`, `\u002f`, "%25", `\\`, "1", "://", ":abab@", "Basic ", "YTphYmFi")...)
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
	t.Parallel()
	pr, pw := io.Pipe()
	must(t, pr.Close())
	w := redact.NewMasker([]string{"secret-1"}).Writer(pw)
	if _, err := io.WriteString(w, "a sec"); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Close(), io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
