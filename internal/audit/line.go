package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json"
)

const (
	lineFormat = 1
	// linkSize is room for the fields that link a record into its chain. It does not include
	// the signature.
	linkSize   = 160
	maxChainID = 64
)

// The types of line that the log writes by itself.
const (
	typeExport     Type = "export"
	typeExportTrim Type = "export_trim"
	typeExportSkip Type = "export_skip"
	typeExportEnd  Type = "export_end"
)

type digest = [sha256.Size]byte

// line is what a verifier needs of any line.
type line struct {
	Type   Type   `json:"type"`
	Format int    `json:"v"`
	Chain  string `json:"chain"`
	Seq    uint64 `json:"seq"`
	Prev   string `json:"prev"`
	Sig    string `json:"sig"`

	text []byte
}

func parseLine(text []byte) (line, bool) {
	l := line{text: text}
	err := json.Unmarshal(text, &l, lenient)
	return l, err == nil && l.Format > 0 && len(l.Chain) <= maxChainID
}

func (l line) chained() bool { return l.Chain != "" && l.Seq > 0 }

// appendLinked appends a record with the fields that link it into a chain. It leaves off the
// closing brace, so that a signature can follow.
func appendLinked(dst, body []byte, chain string, seq uint64, prev digest) []byte {
	dst = append(dst, body[:len(body)-1]...)
	dst = strconv.AppendInt(append(dst, `,"v":`...), lineFormat, 10)
	dst = append(append(dst, `,"chain":"`...), chain...)
	dst = strconv.AppendUint(append(dst, `","seq":`...), seq, 10)
	dst = hex.AppendEncode(append(dst, `,"prev":"`...), prev[:])
	return append(dst, '"')
}

// linesBackward yields the lines of a batch, the last one first.
func linesBackward(batch []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(batch) > 0 {
			end := len(batch) - 1
			start := bytes.LastIndexByte(batch[:end], '\n') + 1
			if !yield(batch[start:end]) {
				return
			}
			batch = batch[:start]
		}
	}
}
