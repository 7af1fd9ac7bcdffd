package config

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// checkValue requires that a text loads as it was written, in YAML, in JSON or through
// a variable; that it changes nothing around it; and that an error never quotes it
// when it is a secret.
func checkValue(t *testing.T, text string) {
	text = "qzxjk" + strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?") + "."
	t.Setenv("FUZZED", text)
	quoted := string(appendString(nil, strings.ReplaceAll(text, "${", "$${")))
	for _, value := range []string{quoted, `"${FUZZED}"`} {
		for _, form := range []string{
			inUpstream + "    fallback:\n      - static:\n          body: %s\n          status: 203\n",
			`{"auth":{},"upstreams":{"a":{"url":"http://a.test","fallback":[{"static":{"body":%s,"status":203}}]}}}`,
		} {
			static := parse(t, fmt.Sprintf(form, value)).Upstreams[0].Unlisted.Fallbacks[0].Static
			if string(static.Body) != text || static.Status != 203 {
				t.Fatalf("%s loads as %q, with status %d", fmt.Sprintf(form, value), static.Body, static.Status)
			}
		}
	}
	// Unquoted, it is whatever YAML makes of it, on one line.
	bare := strings.NewReplacer("\n", " ", "\r", " ", "${", "").Replace(text)
	for _, value := range []string{quoted, `"${FUZZED}"`, bare} {
		_, err := Parse([]byte(minimal+"secret: "+value+"\nlisen: x\n"), "c.yaml", "/", Overrides{})
		if err == nil || strings.Contains(err.Error(), "qzxjk") || value != bare && !strings.Contains(err.Error(), `c.yaml:4:1: unknown key "lisen"`) {
			t.Fatalf("with the secret %s and a misspelt key: %v", value, err)
		}
	}
}

func TestValuesLoadAsWritten(t *testing.T) {
	text := proptest.Joined(8, "a", " ", "\t", "\n", "\r", `"`, "'", `\`, ": ", " #", "- ", "\n---\n", "${FUZZED}", "$", "{", "}", ",", "*a", "&a", "é", "😀", "\x7f", "\u0085", "\u2028", "\uFEFF")
	proptest.Check(t, func(draw *rapid.T) { checkValue(t, text.Draw(draw, "text")) })
}

func FuzzValues(f *testing.F) {
	for _, text := range []string{"", "\"\nstatus: 500 # x", "${FUZZED}$${", `\u0041\`} {
		f.Add(text)
	}
	f.Fuzz(checkValue)
}
