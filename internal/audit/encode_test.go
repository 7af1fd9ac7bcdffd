package audit

import (
	"bytes"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/redact"
)

// everyField returns a record in which each field of Call is set, new ones included.
func everyField(t *testing.T, text string, value []byte, number float64) Record {
	r := Record{ID: text, Type: TypeCall, Time: time.Unix(1767225600, 1200).UTC(), Call: &Call{}}
	for _, field := range reflect.ValueOf(r.Call).Elem().Fields() {
		switch field.Interface().(type) {
		case jsontext.Value:
			field.SetBytes(value)
		case []string:
			field.Set(reflect.ValueOf([]string{text, "second"}))
		case int, int64:
			field.SetInt(int64(len(text)))
		case bool:
			field.SetBool(text != "")
		case float64:
			field.SetFloat(number)
		default:
			if field.Kind() != reflect.String {
				t.Fatalf("this test knows no field of type %s", field.Type())
			}
			field.SetString(text)
		}
	}
	return r
}

func FuzzEncodeAgreesWithTheLibrary(f *testing.F) {
	for _, value := range []string{
		`{"a":[1,-0.50,true,false,null,"x\n\"\\"],"a":{}}`, `[]`, `"é"`, `{"a": 1}`, `"\u00e9\/"`, "\"\xff\"", `1e3`, `01`, `-`, `1.`,
		`{"a":1}{}`, `{"a"}`, `[1,]`, `{,}`, `[1}`, `"a`, `"\x"`, "\"a\nb\"", `nul`, `truefalse`, ``,
		"[1,\n2]", "[1,\r2]", `1,"sig":"x"`,
	} {
		f.Add("a \"text\" <\u2028\xff\x00", []byte(value), 12.345)
	}
	f.Add("", []byte(nil), 0.0)
	f.Add("x", []byte(`1`), 1e-9)
	redactor := redact.New(redact.Options{})
	f.Fuzz(func(t *testing.T, text string, value []byte, number float64) {
		r := everyField(t, text, redactor.Body("application/json", value, nil, 16<<10), number)
		line := Encode(r)
		if bytes.ContainsAny(line, "\r\n") || !utf8.Valid(line) {
			t.Fatalf("not one line of text: %q", line)
		}
		// Encoding the line again removes the white space and needless escapes of its values.
		if got, want := mustMarshal(jsontext.Value(line)), encodeAndRepair(r); !bytes.Equal(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestAnOrdinaryRecordSkipsTheLibrary(t *testing.T) {
	t.Parallel()
	r := everyField(t, "text", []byte(`{"amount":40.5,"note":"a\nb","items":[{}]}`), 1.5)
	if !ordinaryCall(&r) {
		t.Error("it was left to the library")
	}
	equal(t, string(encodeAndRepair(r)), string(encodeCall(&r)))
}
