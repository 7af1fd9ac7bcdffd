package idempotency

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"
)

func TestPackingChangesNoHash(t *testing.T) {
	object := func(members ...[]byte) []byte {
		sum := sha256.Sum256(slices.Concat(members...))
		return append([]byte{'{'}, sum[:]...)
	}
	text := func(s string) []byte { return appendText(nil, 's', s) }
	want := map[string][]byte{
		`{}`:                   object(),
		`{"b":{"":{}},"a":40}`: object(text("a"), []byte("+\x0141;"), text("b"), object(text(""), object())),
		`["(",-1,{},null,{}]`:  slices.Concat([]byte("["), text("("), []byte("-\x0110;"), object(), []byte("n"), object(), []byte("]")),
	}
	for n := range 200 { // on both sides of maxPacked, and with lengths that look like tags
		name := strings.Repeat("(", n)
		want[`{"`+name+`":[{},true]}`] = object(text(name), []byte("["), object(), []byte("t]"))
	}
	for value, unpacked := range want {
		packed, _, err := appendJSON(nil, []byte(value), nil, false)
		if err != nil || hashOf(packed) != sha256.Sum256(unpacked) {
			t.Errorf("%s has another hash as %q, error %v", value, packed, err)
		}
	}
}
