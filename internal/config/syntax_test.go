package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		text = "# é\nauth: {}\nupstreams:\n  a:\n    url: http://a.test\n    timeout: 1d\n    fallback:\n      static:\n        body: |\n          é😀\n          b\n"
		json = "{\n\t\"auth\":\t{},\n\t\"upstreams\": {\"a\":{\n\t\t\"url\":\"http:\\/\\/a.test\", \"timeout\": \"24h\",\n" +
			"\t\t\"fallback\": [{\"static\": {\"body\": \"\\u00e9\\ud83d\\ude00\\nb\\n\"}}]\n\t}}\n}\n"
	)
	want := parse(t, text)
	equal(t, string(want.Upstreams[0].Unlisted.Fallbacks[0].Static.Body), "é😀\nb\n")
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	forms := map[string]string{
		"BOM": "\uFEFF" + text, "CRLF": crlf, "JSON": json, "one-line JSON": strings.NewReplacer("\n", "", "\t", "").Replace(json),
		"tabs between tokens": strings.Replace(text, ": 1d", ":\t1d\t# c", 1),
		"markers":             "# c\n---\n" + text + "...\n", "directive": "%YAML 1.2\n---\n" + text, "last marker": text + "---\n# c\n",
		"anchors": `
x-url: &url !!str http://a.test
x-one: &one {timeout: 1d, retries: 9}
x-two: &two {timeout: 1s, fallback: {static: {body: "é😀\nb\n"}}}
x-unused: ${NEVER_SET}
auth: {}
upstreams:
  a:
    retries: 2.0
    <<: [*one, *two]
    url: *url
`,
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		forms[fmt.Sprint("UTF-16 ", order)] = must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf))
		unmarked := must(unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(crlf))
		wantError(t, "/", unmarked, Overrides{}, "UTF-16 without a byte order mark")
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) { equal(t, parse(t, form), want) })
	}
}

func TestAKeyFileNeedNotBeText(t *testing.T) {
	dir, key := t.TempDir(), strings.Repeat("\x00\xe9\r\n\xff", 8)
	cert, _ := selfSigned()
	writeFile(t, filepath.Join(dir, "key"), key)
	writeFile(t, filepath.Join(dir, "ca.crt"), "# Autorit\xe9 racine\n"+cert)
	c := parseIn(t, dir, "{auth: {}, secret: '${file:key}', upstreams: {a: {url: 'https://a', tls: {ca_file: ca.crt}}}}", Overrides{})
	equal(t, c.Secrets[0].Reveal(), key)
	equal(t, c.Upstreams[0].TLS.RootCAs != nil, true)
}

func TestPoliciesAndSchemasMustBeText(t *testing.T) {
	dir := t.TempDir()
	for content, want := range map[string]string{
		long("Hunter2") + "\xe9":     "may be Latin-1",
		"H\x00u\x00":                 "UTF-16 without a byte order mark",
		"\xFF\xFEH\x00\x3D\xD8u\x00": "UTF-16 character is damaged",
	} {
		writeFile(t, filepath.Join(dir, "f"), content)
		for _, text := range []string{
			minimal + "policies: [f]",
			inUpstream + "    tools: {t: {match: /t, schema: {args: f}}}",
		} {
			_, err := Parse([]byte(text), "c.yaml", dir, Overrides{})
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "unter2") {
				t.Errorf("for %q in:\n%s\n got: %v\nwant: %s", content, text, err, want)
			}
		}
	}
}

func TestFill(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("A", "a")
	t.Setenv("EMPTY", "")
	t.Setenv("ODD", "${A}: #\"\n- x")
	writeFile(t, filepath.Join(dir, "unix"), "one ${A}\n")
	writeFile(t, filepath.Join(dir, "powershell"), "\xFF\xFEo\x00k\x00\r\x00\n\x00")
	for text, want := range map[string]string{
		"${A}-${A}":                          "a-a",
		"${A:-d} ${EMPTY:-d} ${NEVER_SET:-}": "a d ",
		"<${EMPTY}>":                         "<>",
		"$${A} $A $$ ${A}":                   "${A} $A $$ a",
		"${ODD}":                             "${A}: #\"\n- x",
		"${file:unix}|${file:powershell}":    "one ${A}|ok",
	} {
		equal(t, parseIn(t, dir, oneUpstream+"auth: {api_keys: {b: {key: "+long("k")+", scopes: '"+text+"'}}}", Overrides{}).Auth.APIKeys[0].Scopes, []string{want})
	}

	t.Setenv("N", "7")
	c := parse(t, oneUpstream+"auth: {anonymous: '${NEVER_SET:-true}'}\nrequests:\n  max_depth: ${N}\n  read_timeout: ${N}s\n  max_body: ${N} KiB\n  max_stored: ${N}kb")
	equal(t, c.Requests, Requests{MaxBody: 7168, MaxDepth: 7, ReadTimeout: 7 * time.Second, MaxStored: 7000, MaxCalls: 4096, MaxBuffered: 256 << 20, MaxUpload: 1 << 30, MaxSpooled: 4 << 30, MaxConnections: 16384})
	equal(t, c.Auth.Anonymous, true)
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "2w": 336 * time.Hour, "1m30s": 90 * time.Second,
		"250ms": 250 * time.Millisecond, "1µs": time.Microsecond, " 1h 30 m ": 90 * time.Minute,
	} {
		equal(t, must(ParseDuration(text)), want)
	}
	for want, texts := range map[string][]string{
		"needs a unit": {"30", "1.5"},
		"negative":     {"-1s"},
		"too long":     {"99999999w", "106751d24h", "99999999999999999999s"},
		"such as":      {"", "d", "1h30", "5min", "1M", "1y", "1,5s"},
	} {
		for _, text := range texts {
			if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("ParseDuration(%q) = %v, want an error with %q", text, err, want)
			}
		}
	}
}

func TestBounds(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("x-0: &a0 [a, a]\n")
	for i := range 70 {
		fmt.Fprintf(&bomb, "x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		bomb.String() + minimal:                 "the aliases make the file too large",
		strings.Repeat("k:\n", 20001):           "more than 20000 keys",
		"x-a: &a [*a]\n" + minimal:              "no anchor above",
		minimal + strings.Repeat("#\n", 1<<19):  "larger than 1 MiB",
		"a: " + strings.Repeat("[", 10000):      "nested more than 64 deep",
		strings.Repeat("- ", 1000) + "a":        "nested more than 64 deep",
		strings.Repeat("k", 2000) + ": [a, b]":  "a key is longer than",
		minimal + "secret: ${file:/dev/zero}\n": "larger than 1 MiB",
	} {
		wantError(t, "/", text, Overrides{}, want)
	}

	_, err := Parse([]byte(inUpstream+"    not_run_on: ["+strings.Repeat("1, ", 99)+"1]"), "c.yaml", "/", Overrides{})
	lines := strings.Split(err.Error(), "\n")
	equal(t, lines[20:], []string{"c.yaml: and 80 more"})
}

func FuzzParse(f *testing.F) {
	for _, block := range documentedConfigs(f) {
		f.Add([]byte(block))
	}
	f.Add([]byte("? a\n: !!str\n&b c: *b\n<<: [{}]\nd: >-\n  e\n"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.Contains(string(data), "file") {
			return // it could name any file of this machine
		}
		if c, err := Parse(data, "c.yaml", dir, Overrides{}); (c == nil) == (err == nil) {
			t.Fatalf("Parse = %v, %v", c, err)
		}
	})
}
