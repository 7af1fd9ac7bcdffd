package idempotency

import (
	"encoding/binary"
	"net/http"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Each exported field is set in turn, so that a new one cannot be left out of encode.
func TestARecordIsEncodedAsItsTagsSay(t *testing.T) {
	const text = "a \"text\"\n\xffé"
	samples := []any{
		jsontext.Value(`{"a":[1]}`), []string{text, "b"}, map[string]string{text: text, "b": ""},
		http.Header{"A": {text, "b"}, "None": nil}, text, int64(-1) << 40, 201, true,
	}
	var r record
	for field, value := range reflect.ValueOf(&r).Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		for _, sample := range samples {
			if sample := reflect.ValueOf(sample); value.IsZero() && sample.Kind() == value.Kind() && sample.CanConvert(value.Type()) {
				value.Set(sample.Convert(value.Type()))
			}
		}
		if value.IsZero() {
			t.Fatalf("this test has no sample for %s", field.Name)
		}
		want, err := json.Marshal(&r, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			t.Fatal(err)
		}
		encoded := r.encode()
		size, n := binary.Uvarint(encoded[1:])
		got := jsontext.Value(encoded[1+n:])
		if err := got.Canonicalize(); err != nil || int(size) != len(encoded)-1-n || (*jsontext.Value)(&want).Canonicalize() != nil || string(got) != string(want) {
			t.Fatalf("with %s (%v):\ngot  %s\nwant %s", field.Name, err, got, want)
		}
	}
}
