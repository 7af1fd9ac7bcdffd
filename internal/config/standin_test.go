package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/redact"
)

func TestStandInKeepsOnlyKeysThatExistAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	for parent, names := range keptKeys {
		keys := keysOf(parent)
		for name := range strings.FieldsSeq(names) {
			i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
			if i < 0 {
				t.Errorf("%s has no key %s", parent, name)
				continue
			}
			held := keys[i].typ
			if shape := shapeOf(held); shape == listShape || shape == namedShape {
				held = valueType(held.Elem())
			}
			if held == reflect.TypeFor[secret.Text]() {
				t.Errorf("%s of %s is a secret", name, parent)
			}
		}
	}
}

func TestStandInMasksWhatTheOriginalDoes(t *testing.T) {
	t.Setenv("PERSONAL", "phones")
	in := Input{Text: minimal + `audit: {max_payload: 64B, mask: ["${PERSONAL}", {pattern: '^EMP-\d{6}$'}]}`}
	text := string(must(LoadStandIn(in, "http://127.0.0.1:1")).Text)
	audit := parse(t, text).Audit
	equal(t, audit.MaskPhones, true)
	equal(t, audit.MaxPayload, 16<<10) // a shorter record could hide a leak from the drill
	equal(t, redact.New(redact.Options{Patterns: audit.MaskPatterns}).Text("EMP-123456"), "[redacted]")
	equal(t, strings.Contains(text, "PERSONAL"), false)
}
