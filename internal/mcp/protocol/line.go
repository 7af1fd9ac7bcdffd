package protocol

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// lineEdge is how much is kept of each end of a line that is too long.
const lineEdge = 128

// Line frames JSON for the stdio transport. A line break in JSON can only be white
// space, and here it would start a message that nobody has judged.
func Line(text []byte) []byte {
	line := make([]byte, len(text), len(text)+1)
	for i, c := range text {
		if c == '\n' || c == '\r' {
			c = ' '
		}
		line[i] = c
	}
	return append(line, '\n')
}

// ReadLine returns the next line in a new slice, less white space at its ends. A
// line of more than limit bytes is skipped: the error is then ErrTooLarge, and only
// its two ends are returned.
func ReadLine(r *bufio.Reader, limit int64) ([]byte, error) {
	var line []byte
	var tooLarge error
	for {
		part, err := r.ReadSlice('\n')
		if line = append(line, part...); int64(len(line)) > limit+1 {
			tooLarge = ErrTooLarge
		}
		if tooLarge != nil && len(line) > 2*lineEdge {
			line = append(line[:lineEdge], line[len(line)-lineEdge:]...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(line) > 0:
			return bytes.TrimSpace(line), tooLarge
		default:
			return nil, err
		}
	}
}

// IsJSONRPC tells a message from other JSON on the same stream, such as a log line.
func (m *Message) IsJSONRPC() bool { return m.members.Text("jsonrpc") == "2.0" }

const idMember, versionMember = `"id":\s*(\d+|"[\w.:-]*")\s*`, `\s*"jsonrpc":\s*"2\.0"\s*`

var edgeID = regexp.MustCompile(`^\[?\s*\{(?:` + versionMember + `,)?\s*` + idMember + `,|[,\s]` + idMember + `(?:,` + versionMember + `)?\}\s*\]?$`)

// EdgeID returns a message's id from the two ends of its line, where SDKs put it,
// or nil.
func EdgeID(edges []byte) jsontext.Value {
	found := edgeID.FindSubmatch(edges)
	if found == nil {
		return nil
	}
	return bytes.Join(found[1:], nil)
}
