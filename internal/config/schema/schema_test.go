package schema

import (
	"strings"
	"testing"
)

func TestChecks(t *testing.T) {
	s, err := Compile([]byte(`{"required":["n"],"additionalProperties":false,"properties":{
		"n":{"type":"number","maximum":100},"to":{"format":"email"},"l":{"items":{"type":"string"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ text, args, result string }{
		{`{"n":99.5}`, "", ""},
		{"\ufeff" + `{"n":1}`, "", ""},
		{`{}`, "missing property 'n'", "#/required (missing property 'n')"},
		{`{"n":100.0000000000000000001}`, "args.n: maximum", "#/properties/n/maximum"},
		{`{"n":1,"to":"hidden"}`, "args.to: must be a valid email", "#/properties/to/format"},
		{`{"n":1,"hidden":1}`, "'hidden' not allowed", "#/additionalProperties"},
		{`{"n":1,"l":[1,2,3,4,5,6,7]}`, "args.l.4: got number, want string; and 2 more", "#/properties/l/items/type"},
		{`{"n":900,"n":1}`, "twice", "twice"},
		{`{"n":1e9999999}`, "too many digits", "too many digits"},
		{`{"n":1E-99999999999999999999}`, "too many digits", "too many digits"},
		{strings.Repeat("[", 2000), "too deeply", "too deeply"},
		{`{"n":1} {}`, "args must be JSON", "result must be JSON"},
		{``, "args must be JSON", "result must be JSON"},
	} {
		wantError(t, s.CheckArgs([]byte(c.text)), c.args)
		err := s.CheckResult([]byte(c.text))
		if wantError(t, err, c.result); err != nil && strings.Contains(err.Error(), "hidden") {
			t.Errorf("%v quotes the result", err)
		}
	}
}

func TestAnotherCaseDodgesNoProperty(t *testing.T) {
	s, err := Compile([]byte(`{"properties":{"n":{"maximum":1},"free":{},"parts":{"items":{"allOf":[{"$ref":"#"}]}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		`{"N":9}`: "args.N: must be spelled n", `{"parts":[{},{"N":9}]}`: "args.parts.1.N", `{"free":{"N":9},"other":1}`: "",
	} {
		wantError(t, s.CheckArgs([]byte(text)), want)
	}
}

func TestSchemasThatCannotBeUsed(t *testing.T) {
	for text, want := range map[string]string{`{`: "is not JSON", `{"type":"nmber"}`: "schema.type", `{"$ref":"file:///other.json"}`: "other.json"} {
		_, err := Compile([]byte(text))
		wantError(t, err, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
