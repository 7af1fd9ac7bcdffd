package httptool

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// maxOperations is the most operations of a batch that are named. A larger batch is unclear.
const maxOperations = 10_000

// itemsOf yields the items of a JSON list one by one, or any other value as the only item. A list of
// millions of tiny items then takes no more memory than its text. value must be valid JSON.
func itemsOf(value jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		if value.Kind() != '[' {
			yield(value)
			return
		}
		d := jsontext.NewDecoder(bytes.NewBuffer(value), httpio.Lenient)
		_, _ = d.ReadToken() // the opening bracket
		for d.PeekKind() != ']' {
			item, err := d.ReadValue()
			if err != nil || !yield(item) {
				return
			}
		}
	}
}

// unmarshal is json.Unmarshal, which refuses a name that stands twice. It also refuses an object with
// so many names that the table to find such a pair would be large.
func unmarshal[T any](value []byte, into *T, options ...json.Options) error {
	if protocol.HasWideObject(value) {
		return protocol.ErrTooWide
	}
	return json.Unmarshal(value, into, options...)
}
