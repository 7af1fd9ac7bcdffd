package redact_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestUncutHasWhatTheRecordLeavesOut(t *testing.T) {
	rows := strings.Repeat(`{"n":1},`, 20_000)
	part := "--b\r\nContent-Disposition: form-data; name=\"n\"\r\n\r\n%s\r\n"
	for name, c := range map[string]struct{ contentType, body string }{
		"few values":     {"", `["` + strings.Repeat("x", 20_000) + `",{"a":{"order":"ord_17"}}]`},
		"many values":    {"", `[` + rows + `{"order":"ord_17"}]`},
		"deep":           {"", strings.Repeat("[", 100) + `"ord_17"` + strings.Repeat("]", 100)},
		"broken off":     {"", `[` + rows + `{"order":"ord_17"},{"a":"b`},
		"JSON in a text": {"", `{"content":[{"type":"text","text":` + strconv.Quote(`[`+rows+`{"order":"ord_17"}]`) + `}]}`},
		"lines":          {"", strings.Repeat("{\"n\":1}\n", 20_000) + `{"order":"ord_17"}`},
		"events":         {sseType, strings.Repeat("data: 1\n\n", 20_000) + "data: {\"order\":\"ord_17\"}\n\n"},
		"form":           {formType, strings.Repeat("n=1&", 20_000) + "order=ord_17"},
		"multipart":      {multipartType, strings.Repeat(fmt.Sprintf(part, "1"), 5000) + fmt.Sprintf(part, "ord_17") + "--b--\r\n"},
	} {
		kept, uncut := plain.Payload(c.contentType, []byte(c.body), nil, 64)
		if string(kept) != string(plain.Body(c.contentType, []byte(c.body), nil, 64)) || strings.Contains(string(kept), "ord_17") {
			t.Errorf("%s: kept %s", name, kept)
		}
		if !uncut.IsValid(jsontext.AllowDuplicateNames(true)) || !strings.Contains(string(uncut), `"ord_17`) {
			t.Errorf("%s: the uncut payload ends in %s", name, uncut[max(0, len(uncut)-100):])
		}
	}
	if kept, uncut := plain.Payload("", []byte(refund), nil, 4096); string(kept) != refund || uncut != nil {
		t.Errorf("a body that fits gives %s and %s", kept, uncut)
	}
}

func TestUncutIsMaskedAsTheRecordIs(t *testing.T) {
	r := masking(t, `EMP-\d+`).With("the&known=secret", `{"kty":"known-json"}`)
	paths, rows := [][]string{{"rows", "dob"}, {"text", "rows", "dob"}}, strings.Repeat(`{"n":"some filling"},`, 20_000)
	for _, item := range []string{
		`{"password":"hunter2"}`, `{"auth":{"a":["hunter2"]}}`, `{"value":"hunter2","name":"password"}`, `["mysql","-phunter2"]`,
		`{"dob":"1970-01-02"}`, `{"id":"EMP-1"}`, `{"card":4242424242424242}`, `"the&known=secret"`, `"{\"pin\":1234}"`,
		`{"stringData":{"a":"hunter2"},"kind":"Secret"}`, `{"note":"token=hunter2hunter2"}`,
	} {
		small := string(r.Body("", []byte(`{"rows":[`+item+`]}`), paths, 4096))
		want, large := strings.TrimPrefix(small, `{"rows":[`), `{"rows":[`+rows+item+`]}`
		if _, uncut := r.Payload("", []byte(large), paths, 64); !strings.Contains(want, "[redacted]") || !strings.HasSuffix(string(uncut), want) {
			t.Errorf("%s: want %s, got %s", item, want, uncut[len(uncut)-80:])
		}
		quoted := strconv.Quote(want)[1:] + "}"
		if _, uncut := r.Payload("", []byte(`{"text":`+strconv.Quote(large)+`}`), paths, 64); !strings.HasSuffix(string(uncut), quoted) {
			t.Errorf("%s in a text: want %s, got %s", item, quoted, uncut[len(uncut)-80:])
		}
	}
	for leak, c := range map[string]struct{ contentType, body string }{
		"secret":     {formType, strings.Repeat("n=some+filling&", 20_000) + "a=the&known=secret"},
		"known-json": {"", `[` + strconv.Quote(`[`+rows+`{"kty":"known-json"}]`) + `]`},
		"hunter2":    {"", `{"stringData":{"a":"hunter2"},` + strings.Repeat(`"n":1,`, 600_000) + `"kind":"Secret"}`},
	} {
		if kept, uncut := r.Payload(c.contentType, []byte(c.body), nil, 4096); uncut == nil || strings.Contains(string(kept)+string(uncut), leak) {
			t.Errorf("%s is not masked", leak)
		}
	}
	made := []byte(`[` + rows + `{"sha1":"9f8e7d6c5b4a39281706f5e4d3c2b1a0"}]`)
	if _, uncut := r.ForAnswerTo("/tokens").Payload("", made, nil, 64); !strings.HasSuffix(string(uncut), `{"sha1":"[redacted]"}]`) {
		t.Errorf("a new credential ends as %s", uncut[len(uncut)-80:])
	}
}

func TestPromptLeavesLongJSONUnread(t *testing.T) {
	body := `["[` + strings.Repeat("1,", 200) + `1]","{\"order\":17}"]`
	if _, uncut := plain.Prompt("", []byte(body), nil, 64); string(uncut) != `["","{\"order\":17}"]` {
		t.Errorf("got %s", uncut)
	}
}

func TestPathsHoldInALargeRecord(t *testing.T) {
	body := `{"form":"` + strings.Repeat("a=b&", 1<<15) + `dob=1970-01-02"}`
	if got := plain.Body("", []byte(body), [][]string{{"form", "dob"}}, 1<<20); strings.Contains(string(got), "1970") {
		t.Error("a path was not applied to the end of a long text")
	}
}

func TestUncutIsBounded(t *testing.T) {
	nested := strconv.Quote("["+strings.Repeat("1,", 300_000)+"1]") + ","
	for _, body := range []string{"[" + strings.Repeat("1,", 900_000) + "1]", "[" + strings.Repeat(nested, 3) + "2]"} {
		_, uncut := plain.Payload("", []byte(body), nil, 64)
		if n := strings.Count(string(uncut), "1,"); n < 490_000 || n > 500_000 {
			t.Errorf("the uncut payload has %d values", n)
		}
	}
}

// BenchmarkUncut compares a record alone with one that has its uncut payload, for bodies of a megabyte.
func BenchmarkUncut(b *testing.B) {
	prose := strings.Repeat("The customer returned the item unopened, and asked for a refund.\n", 30)
	message := func(content string) string { return `{"role":"user","content":` + strconv.Quote(content) + `},` }
	for _, c := range []struct{ name, unit string }{
		{"long messages", message(prose)},
		{"short messages", message(prose[:130])},
		{"JSON in messages", message("[" + strings.Repeat(refund+",", 6) + "1]")},
		{"rows", refund + ","},
		{"tiny values", "1,"},
	} {
		in := []byte(`{"model":"m","messages":[` + strings.Repeat(c.unit, 1<<20/len(c.unit)) + "1]}")
		for name, f := range map[string]func(){
			"record": func() { plain.Body("", in, nil, 16<<10) },
			"uncut":  func() { plain.Payload("", in, nil, 16<<10) },
			"prompt": func() { plain.Prompt("", in, nil, 16<<10) },
		} {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					f()
				}
			})
		}
	}
}
