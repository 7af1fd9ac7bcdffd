package protocol

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrTooLarge means that one event or message exceeds the limit.
var ErrTooLarge = errors.New("a message from the server is too large")

// Event is one block of an event stream. A block may hold only a comment, an id
// or a retry time.
type Event struct {
	Type    string
	ID      string
	HasID   bool
	Retry   string
	Data    []byte // nil if it has no data line
	Comment bool
}

// Message returns the JSON-RPC message in the event, or nil.
func (e Event) Message() *Message {
	if e.Type != "" && e.Type != "message" {
		return nil
	}
	m, _ := Parse(e.Data)
	return m
}

// Split returns an event for each message of a batch, or else just the event. The
// last has the id, so that whoever resumes from it has seen them all.
func (e Event) Split() []Event {
	if jsontext.Value(e.Data).Kind() != '[' {
		return []Event{e}
	}
	var events []Event
	for _, item := range ParseList(e.Data) {
		events = append(events, Event{Type: e.Type, Retry: e.Retry, Data: item})
	}
	if last := len(events) - 1; last >= 0 {
		events[last].ID, events[last].HasID = e.ID, e.HasID
	}
	return events
}

// RetryTime returns how long the server asks a client to wait before it resumes.
func (e Event) RetryTime() (time.Duration, bool) {
	wait, err := time.ParseDuration(e.Retry + "ms")
	return wait, err == nil && wait >= 0
}

// Encode writes the event. It is built anew from its fields, so the agent cannot parse it
// differently from the gateway.
func (e Event) Encode() []byte {
	out := make([]byte, 0, len(e.Data)+len(e.ID)+48)
	if e.Comment {
		out = append(out, ":\n"...)
	}
	if e.Type != "" {
		out = append(append(append(out, "event: "...), e.Type...), '\n')
	}
	if e.HasID {
		out = append(append(append(out, "id: "...), e.ID...), '\n')
	}
	if e.Retry != "" {
		out = append(append(append(out, "retry: "...), e.Retry...), '\n')
	}
	if e.Data != nil {
		// In JSON a carriage return can only be white space, and here it would end a line.
		for line := range bytes.SplitSeq(e.Data, []byte("\n")) {
			out = append(out, "data: "...)
			for part := range bytes.SplitSeq(line, []byte("\r")) {
				out = append(out, part...)
			}
			out = append(out, '\n')
		}
	}
	return append(out, '\n')
}

// EventReader reads a text/event-stream.
type EventReader struct {
	from    *bufio.Reader
	limit   int
	started bool
	afterCR bool
	// head is the start of the data of a block that was too large.
	head []byte
}

// NewEventReader reads events of up to limit bytes. Its buffer is small, since
// most streams are idle.
func NewEventReader(r io.Reader, limit int64) *EventReader {
	return &EventReader{from: bufio.NewReaderSize(r, 2<<10), limit: int(limit)}
}

// Next returns the next block. A comment between blocks, which servers send as a keep-alive, is
// returned by itself and at once. A block that the stream's end cuts short is dropped.
func (r *EventReader) Next() (Event, error) {
	var e Event
	for size := 0; ; {
		line, err := r.line(r.limit-size, false)
		if errors.Is(err, ErrTooLarge) {
			e.set(line)
			r.head = bytes.Clone(e.Data[:min(len(e.Data), lineEdge)])
		}
		if err != nil {
			return Event{}, err
		}
		if len(line) == 0 && size > 0 {
			return e, nil
		}
		if len(line) > 0 && line[0] == ':' && size == 0 {
			return Event{Comment: true}, nil
		}
		size += len(line)
		e.set(line)
	}
}

// Skip passes over the rest of a block for which Next has returned ErrTooLarge, so that
// Next can go on. It returns the two ends of the block's data, for EdgeID.
func (r *EventReader) Skip() (edges []byte, err error) {
	tail, err := r.line(lineEdge, true)
	for err == nil {
		var line []byte
		line, err = r.line(lineEdge, true)
		if err == nil && len(line) == 0 {
			return append(r.head, tail...), nil
		}
		if bytes.HasPrefix(line, []byte("data:")) {
			tail = line
		}
	}
	return nil, err
}

func (e *Event) set(line []byte) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "event":
		e.Type = string(value)
	case "id":
		if !bytes.ContainsRune(value, 0) {
			e.ID, e.HasID = string(value), true
		}
	case "retry":
		e.Retry = string(value)
	case "data":
		switch {
		case e.Data != nil:
			e.Data = append(append(e.Data, '\n'), value...)
		case value == nil:
			e.Data = []byte{}
		default:
			e.Data = value
		}
	}
}

// line returns the next line in a new slice. A line ends in LF, CR or CRLF. After a CR it is
// returned at once, without waiting to see whether an LF follows.
//
// If the line is longer than limit, line returns its start with ErrTooLarge, and leaves the rest
// unread. With skip, it reads such a line to its end and returns the last limit bytes.
func (r *EventReader) line(limit int, skip bool) ([]byte, error) {
	var line []byte
	for {
		if _, err := r.from.Peek(1); err != nil {
			return nil, err
		}
		buffered, _ := r.from.Peek(r.from.Buffered())
		if r.afterCR && buffered[0] == '\n' {
			r.afterCR = false
			_, _ = r.from.Discard(1)
			continue
		}
		end := bytes.IndexAny(buffered, "\r\n")
		part := buffered
		if end >= 0 {
			part = buffered[:end]
		}
		if len(line)+len(part) > cap(line) { // append alone grows a long line in many small steps, each a copy
			line = slices.Grow(line, max(min(len(line), limit-len(line)), len(part)))
		}
		line = append(line, part...)
		if len(line) > limit && !skip {
			return line, ErrTooLarge
		}
		line, r.afterCR = line[max(len(line)-limit, 0):], end >= 0 && buffered[end] == '\r'
		if end < 0 {
			_, _ = r.from.Discard(len(part))
			continue
		}
		_, _ = r.from.Discard(end + 1)
		if !r.started {
			r.started, line = true, bytes.TrimPrefix(line, []byte("\xef\xbb\xbf"))
		}
		return line, nil
	}
}
