package redact_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// checkMasking puts a marker, amid any text, wherever the docs say that it is masked,
// and a fact beside it that must be kept.
func checkMasking(t testing.TB, before, after string) {
	const marker, fact = "qzxjkqzxjk", "ord_17"
	before, after = strings.ToValidUTF8(before, "?"), strings.ToValidUTF8(after, "?")
	if len(before+after) > 500 || strings.Contains(before+after, marker) {
		return
	}
	known, value := redact.New(redact.Options{Secrets: []string{marker}}), before+marker+after
	for _, c := range []struct {
		name string
		r    *redact.Redactor
		path []string
	}{{"password", plain, nil}, {"note", plain, []string{"note"}}, {"note", known, nil}} {
		var paths [][]string
		if c.path != nil {
			paths = [][]string{c.path}
		}
		object, err := json.Marshal([]map[string]string{{c.name: value, "order": fact}}, json.Deterministic(true))
		must(t, err)
		form := url.Values{c.name: {value}, "order": {fact}}.Encode()
		for carrier, out := range map[string]string{
			"JSON":    body(t, c.r, "application/json", string(object), paths, 1<<16),
			"a form":  body(t, c.r, formType, form, paths, 1<<16),
			"events":  body(t, c.r, sseType, "data: "+string(object)+"\n\n", paths, 1<<16),
			"a query": string(c.r.Query(form, c.path)),
			"headers": string(c.r.Header(http.Header{c.name: {value}, "Order": {fact}}, c.path)),
		} {
			if strings.Contains(out, marker) || !strings.Contains(out, `"order":"`+fact+`"`) {
				t.Fatalf("%s=%q in %s, with the paths %q, became %s", c.name, value, carrier, paths, out)
			}
		}
	}
}

func TestSecretsGoAndFactsStay(t *testing.T) {
	t.Parallel()
	text := proptest.Joined(6, "a", " ", `"`, `\`, `\u00`, "%", "%22", "&", "=", "\n", "{", `{"a":"`, `"}`, "[", "<a>", "é", "token=", "Bearer ", "[redacted]", "\x00")
	proptest.Check(t, func(draw *rapid.T) { checkMasking(t, text.Draw(draw, "before"), text.Draw(draw, "after")) })
}

// The pieces are those of JSON, whole and broken, so most inputs go through the parser.
func TestOutputIsAlwaysJSON(t *testing.T) {
	t.Parallel()
	text := proptest.Joined(24, "{", "}", "[", "]", ",", ":", `"`, `"a"`, `"a":`, `{"a":`, `{"pin":`, `"{\"a\":`, `\"`, `\`, `\u00`, `\ud800`,
		"0", "1", "-", ".", "e", "+", "true", "nul", " ", "\n", "é", "\xff", "\x01", "data: ", "4242424242424242", strings.Repeat("é", 40))
	proptest.Check(t, func(draw *rapid.T) {
		in, kind, limit := text.Draw(draw, "in"), rapid.Uint8().Draw(draw, "kind"), rapid.Uint16Range(0, 300).Draw(draw, "limit")
		for end := range len(in) + 1 { // a body may be cut off anywhere
			checkAnyInput(t, in[:end], kind, limit)
		}
	})
}

func FuzzMasking(f *testing.F) {
	f.Add("", "")
	f.Add(`{"a":"`, `"}`)
	f.Add("x://u:", "@h?token=%22\n")
	f.Fuzz(func(t *testing.T, before, after string) { checkMasking(t, before, after) })
}

// FuzzCredentials checks that any setting can be read, and that whatever is masked
// of it is recognised as a mask.
func FuzzCredentials(f *testing.F) {
	f.Add("DATABASE_URL", "postgres://app:root@db/orders?key=plain-words")
	f.Add("Authorization", "Basic YWRtaW46cG9zdGdyZXM=")
	f.Add("OPTIONS", `{"token": "a\nb-c-d-e"} password=plain-words`)
	f.Fuzz(func(t *testing.T, name, value string) {
		b := []byte(value)
		if redact.NewMasker(redact.Credentials(name, value)).Mask(b) && !redact.HoldsMask(b) {
			t.Errorf("%q became %q, which is not recognised", value, b)
		}
	})
}
