package expr

import "testing"

func TestTemplates(t *testing.T) {
	v := For(post("/", `{"id":9007199254740993,"big":1e30,"half":0.5,"o":{"b":[1,null],"a":"\""}}`))
	for source, want := range map[string]string{
		`{{ agent }}:{{args.id}}/{{ args.half }}`: "bot:9007199254740993/0.5",
		`{{ {"a": {"b": "}}"}}.a.b }}!`:           "}}!",
		`{{ args.big }}`:                          "a number is too large to be exact",
		`{{ args.o }}`:                            "a map stands where text or a number belongs",
		`{{ args.none }}`:                         "no such key: none",
	} {
		got, err := must(CompileTemplate(source, BeforeSending)).Fill(v, nil)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	for source, want := range map[string]string{`{{ args.o }}`: `{"a":"\"","b":[1,null]}`, `n{{ args.half }}`: `"n0.5"`} {
		if got := string(must(must(CompileTemplate(source, BeforeSending)).AppendJSON(nil, v))); got != want {
			t.Errorf("%s as JSON: got %s, want %s", source, got, want)
		}
	}
	for source, want := range map[string]string{`{{ agent`: "has a {{ with no }}", `{{ nope }}`: "undeclared"} {
		_, err := CompileTemplate(source, BeforeSending)
		wantAnswer(t, source, false, err, want)
	}
}

func TestNamesKeepValuesApart(t *testing.T) {
	pair := must(CompileTemplate(`{{ args.a }}:{{ args.b }}`, BeforeSending))
	if name := must(pair.Name(For(post("/", `{"a":"x:y","b":"z"}`)))); name == must(pair.Name(For(post("/", `{"a":"x","b":"y:z"}`)))) {
		t.Errorf("two pairs are both named %q", name)
	}
}
