package audit

import (
	"encoding/binary"
	"fmt"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// A pointer is a record in the store that says which batch holds an audit record.
// It consists of the format (1 byte), the position (8) and the chain's id. It is not sealed,
// because the batch that it points to is.
const (
	pointerPrefix = "audit:"
	pointerFormat = 1
	pointerHeader = 1 + 8
)

// pointerKey returns the key of a record's pointer. A call and its intent have separate keys, so
// it does not matter which is stored first.
func pointerKey(t Type, id string) string { return pointerPrefix + string(t) + ":" + id }

// hasPointer reports whether a record gets a pointer. That takes more space than most records, so other calls
// are found through the index. A run's calls are looked up by the page. A call that is left open may need an
// operator, who must be able to find it however far the index is behind.
func (r Record) hasPointer() bool {
	return r.Type == TypeIntent || r.subject() != "" ||
		r.Type == TypeCall && r.Call != nil && (r.Run != "" || r.Delivery != "" || r.Outcome == call.Unknown || r.Outcome == call.Pending)
}

func encodePointer(chain string, p store.Position) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{pointerFormat}, uint64(p)), chain...)
}

func decodePointer(pointer []byte) (index.Batch, error) {
	if len(pointer) <= pointerHeader || pointer[0] != pointerFormat {
		return index.Batch{}, fmt.Errorf("its pointer is damaged, or not of format %d", pointerFormat)
	}
	return index.Batch{Position: store.Position(binary.BigEndian.Uint64(pointer[1:])), Chain: string(pointer[pointerHeader:])}, nil
}
