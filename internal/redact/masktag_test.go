package redact_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/quotedprintable"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/toolgw/toolgw/internal/redact"
)

// shortestMask has the least that can be recognised.
func shortestMask() string {
	b := []byte("s3cret")
	redact.NewMasker([]string{"s3cret"}).Mask(b)
	return string(b)
}

func eachByte(format string) func(string) string {
	return func(s string) string {
		var out strings.Builder
		for i := range len(s) {
			fmt.Fprintf(&out, format, s[i])
		}
		return out.String()
	}
}

func TestMaskIsRecognisedInEveryEncoding(t *testing.T) {
	t.Parallel()
	inBase64 := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	wrapped := func(s string) string { return regexp.MustCompile(".{1,76}").ReplaceAllString(inBase64(s), "$0\r\n") }
	for name, encode := range map[string]func(string) string{
		"plain":                  strings.Clone,
		"URL":                    url.QueryEscape,
		"URL, twice":             func(s string) string { return url.QueryEscape(url.QueryEscape(s)) },
		"URL, every byte":        eachByte("%%%02x"),
		"JSON, every byte":       eachByte(`\u%04x`),
		"XML, every byte":        eachByte("&#%d;"),
		"HTML":                   strings.NewReplacer("*", "&ast;").Replace,
		"Markdown in JSON":       strings.NewReplacer("*", `\\*`).Replace,
		"UTF-16":                 eachByte("%c\x00"),
		"hex":                    func(s string) string { return hex.EncodeToString([]byte(s)) },
		"hex in capitals":        eachByte("%02X"),
		"base64":                 inBase64,
		"base64 for URLs":        func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
		"base64 in lines":        wrapped,
		"base64 in JSON's lines": func(s string) string { return fmt.Sprintf("%q", wrapped(s)) },
		"base64 in a form":       func(s string) string { return url.QueryEscape(wrapped(s)) },
		"quoted-printable": func(s string) string {
			var out bytes.Buffer
			w := quotedprintable.NewWriter(&out)
			_, _ = io.WriteString(w, s)
			_ = w.Close()
			return out.String()
		},
	} {
		for before := range 80 {
			for _, after := range []string{"", "~~ and more"} {
				if text := encode(strings.Repeat("?", before) + shortestMask() + after); !redact.HoldsMask(text) {
					t.Fatalf("%s: no mask is found in %q", name, text)
				}
			}
		}
		for _, text := range []string{"***", "/" + strings.Repeat("*", 78) + "/", "**tgw** sk-****1234 xx*", `"tgwxx" followed by stars`, "100% & a=\\"} {
			if redact.HoldsMask(encode(text)) {
				t.Errorf("%s: a mask is found in %q", name, text)
			}
		}
	}
}

func TestMaskIsRecognisedAnywhereInALongText(t *testing.T) {
	t.Parallel()
	mask, filler := eachByte("%%%02x")(shortestMask()), strings.Repeat("-", 70<<10)
	for _, boundary := range []int{32 << 10, 64<<10 - 512, len(filler)} {
		for at := boundary - 30; at <= boundary; at++ {
			text := filler[:at] + mask + filler[at:]
			read, err := redact.ReadsMask(iotest.HalfReader(strings.NewReader(text)))
			if must(t, err); !read || !redact.HoldsMask(text) {
				t.Fatalf("the mask at %d is not found", at)
			}
		}
	}
	if found, err := redact.ReadsMask(strings.NewReader(filler)); found || err != nil {
		t.Errorf("a text without a mask gives %v, %v", found, err)
	}
	if _, err := redact.ReadsMask(iotest.TimeoutReader(strings.NewReader(filler))); err == nil {
		t.Error("a text that could not be read passed")
	}
}

func BenchmarkHoldsMask(b *testing.B) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, text := range map[string][]byte{
		"small JSON": []byte(`{"order":"ord_17","amount":4000,"reason":"It came broken"}`),
		"prose":      bytes.Repeat([]byte(`It came broken, and the customer wants it back.\n`), 20_000),
		"base64":     base64.StdEncoding.AppendEncode(nil, noise),
		"binary":     noise,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if redact.HoldsMask(text) {
					b.Fatal("a mask is found")
				}
			}
		})
	}
}
