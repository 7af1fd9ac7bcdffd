package redact_test

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

// A sample is a line: its carrier, a space, and text in which «…» marks a secret
// and ‹…› a fact. So that the files hold nothing like a real credential, · is
// dropped and {{a24}} becomes 24 random characters (a: letters and digits,
// h: hex, u: upper case). ⏎ is a line break and {{known}} a configured secret.
var (
	secretMark  = regexp.MustCompile(`«(.*?)»`)
	factMark    = regexp.MustCompile(`‹(.*?)›`)
	placeholder = regexp.MustCompile(`\{\{[ahu]\d+\}\}`)
	unmark      = strings.NewReplacer("«", "", "»", "", "‹", "", "›", "", "⏎", "\n")
)

const known = "plum/tree+9 & fig"

type figures struct{ masked, secrets, kept, facts int }

func TestLabelledSets(t *testing.T) {
	t.Parallel()
	records := redact.New(redact.Options{Secrets: []string{known}})
	approver := redact.New(redact.Options{Secrets: []string{known}, Emails: true, Phones: true}).ForApprover()
	forRecords := func(line string) (*redact.Redactor, string) { return records, line }
	forApprover := func(line string) (*redact.Redactor, string) { return approver, line }
	forAnswer := func(line string) (*redact.Redactor, string) {
		operation, rest, _ := strings.Cut(line, " ")
		return records.ForAnswerTo(operation), rest
	}
	for file, set := range map[string]struct {
		choose chooser
		want   figures
	}{
		"tuning.txt":   {forRecords, figures{162, 162, 198, 199}},
		"second.txt":   {forRecords, figures{88, 94, 128, 132}},
		"shapes.txt":   {forRecords, figures{198, 205, 287, 289}},
		"made.txt":     {forAnswer, figures{51, 53, 78, 78}},
		"approver.txt": {forApprover, figures{60, 60, 131, 133}},
	} {
		t.Run(file, func(t *testing.T) {
			got, want := measure(t, "testdata/"+file, set.choose), set.want
			t.Logf("masked %d of %d secrets, kept %d of %d facts", got.masked, got.secrets, got.kept, got.facts)
			if got != want {
				t.Errorf("got %+v; docs/performance.md says %+v", got, want)
			}
		})
	}
}

// A chooser returns the Redactor for a line, and the sample in that line.
type chooser func(line string) (r *redact.Redactor, sample string)

func measure(t *testing.T, path string, choose chooser) (f figures) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for line := range strings.Lines(string(data)) {
		if line[0] == '#' {
			continue
		}
		r, line := choose(fill(strings.TrimSuffix(line, "\n"), rng))
		carrier, sample, _ := strings.Cut(line, " ")
		out := carry(t, r, carrier, unmark.Replace(sample))
		// What stands outside the marks may repeat a part of a secret by chance.
		rest := secretMark.ReplaceAllString(sample, "\x00") + "[redacted]"
		if carrier == "header" {
			rest += strings.ToLower(rest)
		}
		for _, m := range secretMark.FindAllStringSubmatch(sample, -1) {
			if f.secrets++; leaks(out, m[1], unmark.Replace(rest)) {
				t.Logf("leaked %q: %s", m[1], out)
			} else {
				f.masked++
			}
		}
		for _, m := range factMark.FindAllStringSubmatch(sample, -1) {
			if f.facts++; strings.Contains(strings.ReplaceAll(out, `\"`, `"`), m[1]) {
				f.kept++
			} else {
				t.Logf("lost %q: %s", m[1], out)
			}
		}
	}
	return f
}

// leaks reports whether any four bytes in a row of secret are in out and not in rest.
func leaks(out, secret, rest string) bool {
	n := min(4, len(secret))
	for i := 0; i+n <= len(secret); i++ {
		if part := secret[i : i+n]; strings.Contains(out, part) && !strings.Contains(rest, part) {
			return true
		}
	}
	return strings.Contains(out, secret)
}

func fill(line string, rng *rand.Rand) string {
	const upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	alphabets := map[byte]string{'a': upper + "0189abcdefghijklmnopqrstuvwxyz", 'h': "0123456789abcdef", 'u': upper}
	line = strings.NewReplacer("·", "", "{{known}}", known, "{{known-url}}", url.QueryEscape(known),
		"{{known-base64}}", base64.RawStdEncoding.EncodeToString([]byte(known))).Replace(line)
	return placeholder.ReplaceAllStringFunc(line, func(p string) string {
		n, _ := strconv.Atoi(p[3 : len(p)-2]) // the pattern allows only digits
		b, alphabet := make([]byte, n), alphabets[p[2]]
		for i := range b {
			b[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(b)
	})
}

const (
	formType = "application/x-www-form-urlencoded"
	sseType  = "text/event-stream"
)

var contentTypes = map[string]string{"json": "application/json", "form": formType, "sse": sseType,
	"ndjson": "application/x-ndjson", "xml": "text/xml", "yaml": "application/yaml"}

func carry(t *testing.T, r *redact.Redactor, carrier, s string) string {
	switch carrier {
	case "text":
		return r.Text(s)
	case "path":
		return r.Path(s)
	case "query":
		return string(r.Query(s, nil))
	case "header":
		name, value, _ := strings.Cut(s, ": ")
		return string(r.Header(http.Header{name: {value}}, nil))
	case "multipart":
		var b bytes.Buffer
		w := multipart.NewWriter(&b)
		for field := range strings.SplitSeq(s, "&") {
			name, value, _ := strings.Cut(field, "=")
			must(t, w.WriteField(name, value))
		}
		must(t, w.Close())
		return body(t, r, w.FormDataContentType(), b.String(), nil, 4096)
	}
	if contentTypes[carrier] == "" {
		t.Fatalf("unknown carrier %q", carrier)
	}
	return body(t, r, contentTypes[carrier], s, nil, 4096)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
