package audit

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/store"
)

// A pointer is a record in the store that says which batch holds the audit record of a call.
// It consists of the format (1 byte), the position (8) and the chain's id. It is not sealed,
// because the batch that it points to is.
const (
	pointerFormat = 1
	pointerHeader = 1 + 8
)

// pointerKey returns the key of a record's pointer, or "" for a type that has none. A call and
// its intent have separate keys, so it does not matter which is stored first.
func pointerKey(t Type, id string) string {
	if t != TypeCall && t != TypeIntent {
		return ""
	}
	return "audit:" + string(t) + ":" + id
}

func encodePointer(chain string, p store.Position) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{pointerFormat}, uint64(p)), chain...)
}

// Find returns the record of a call, or the record of its intent if the call has none.
func (l *Log) Find(ctx context.Context, id string) (Record, bool, error) {
	pointers, err := l.store.Get(ctx, pointerKey(TypeCall, id), pointerKey(TypeIntent, id))
	if err != nil {
		return Record{}, false, fmt.Errorf("finding an audit record: %w", err)
	}
	for i, t := range []Type{TypeCall, TypeIntent} {
		if !pointers[i].Exists() {
			continue
		}
		lines, err := l.readBatch(ctx, pointers[i].Value)
		if err != nil {
			return Record{}, false, fmt.Errorf("finding an audit record: %w", err)
		}
		if r, found := findLine(lines, t, id); found {
			return r, true, nil
		}
	}
	return Record{}, false, nil
}

// readBatch returns the lines that a pointer leads to, or none if they have expired.
func (l *Log) readBatch(ctx context.Context, pointer []byte) ([]byte, error) {
	if len(pointer) <= pointerHeader || pointer[0] != pointerFormat {
		return nil, fmt.Errorf("its pointer is damaged, or not of format %d", pointerFormat)
	}
	chain, position := string(pointer[pointerHeader:]), store.Position(binary.BigEndian.Uint64(pointer[1:]))
	entry, err := l.lastEntry(ctx, chain, position+1)
	if err != nil || entry.Position != position {
		return nil, err
	}
	return l.open(chain, entry)
}

func findLine(lines []byte, t Type, id string) (Record, bool) {
	quoted := mustMarshal(id)
	for text := range linesBackward(lines) {
		var r Record
		if bytes.Contains(text, quoted) && json.Unmarshal(text, &r, lenient) == nil && r.ID == id && r.Type == t {
			return r, true
		}
	}
	return Record{}, false
}
