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

// Line frames JSON for the stdio transport. It replaces line breaks with spaces. In JSON they
// can only be white space, but on stdio they would begin a second message, which the gateway has
// not checked.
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

// ReadLine returns the next line in a new slice, without the white space at its ends. A
// line of more than limit bytes is skipped: the error is then ErrTooLarge, and only
// its two ends are returned.
func ReadLine(r *bufio.Reader, limit int64) ([]byte, error) {
	var line []byte
	var tooLarge error
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		if int64(len(line)) > limit+1 {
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

// IsJSONRPC reports whether the message says "jsonrpc": "2.0". Other JSON, such as a log line, may
// be on the same stream.
func (m *Message) IsJSONRPC() bool { return m.members.Text("jsonrpc") == "2.0" }

const idMember, versionMember = `"id":\s*(\d+|"[\w.:-]*")\s*`, `\s*"jsonrpc":\s*"2\.0"\s*`

var edgeID = regexp.MustCompile(`^\[?\s*\{(?:` + versionMember + `,)?\s*` + idMember + `,|[,\s]` + idMember + `(?:,` + versionMember + `)?\}\s*\]?$`)

// EdgeID finds the id of a message that was too large to read, in the two ends that ReadLine or
// Skip has kept. SDKs write the id near the start or the end. It returns nil if it finds none.
func EdgeID(edges []byte) jsontext.Value {
	found := edgeID.FindSubmatch(edges)
	if found == nil {
		return nil
	}
	return bytes.Join(found[1:], nil)
}
