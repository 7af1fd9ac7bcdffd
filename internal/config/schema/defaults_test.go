package schema

import (
	"fmt"
	"strings"
	"testing"
)

func TestDefaults(t *testing.T) {
	for text, want := range map[string]string{
		`{"properties":{"a":{"default":1},"b":true,"c":{"default":null},"d":{"items":[{}]}}}`:                                                   "a=1 c=null",
		`{"properties":{"o":{"anyOf":[{"$ref":"#/$defs/O"},{"type":"null"}]}},"$defs":{"O":{"properties":{"n":{"default":"x"}}}}}`:              `o.n="x"`,
		`{"properties":{"o":{"anyOf":[{"properties":{"n":{"default":1}}},{"properties":{"n":{"default":2}}}]}}}`:                                "",
		`{"$ref":"#/$defs/Loop","$defs":{"Loop":{"allOf":[{"$ref":"#/$defs/Loop"},{"$ref":"#/$defs/Loop"}]}},"properties":{"a":{"default":1}}}`: "a=1",
		`[`: "",
	} {
		var got []string
		for _, d := range Defaults([]byte(text)) {
			got = append(got, fmt.Sprintf("%s=%s", strings.Join(d.Path, "."), d.Value))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
