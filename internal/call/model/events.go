package model

import (
	"bytes"
	"encoding/binary"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// eventsOf returns the JSON texts in an answer, and whether they are the events of a stream.
func eventsOf(header http.Header, body []byte) (streamed bool, _ iter.Seq[[]byte]) {
	mediaType, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	switch mediaType = strings.TrimSpace(mediaType); {
	case mediaType == "text/event-stream":
		return true, serverSentEvents(body)
	case mediaType == "application/vnd.amazon.eventstream":
		return true, awsEvents(body)
	case strings.HasSuffix(mediaType, "ndjson"): // Ollama
		return true, bytes.Lines(body)
	case bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) && bytes.Contains(body, []byte(`"candidates"`)): // Gemini streams one list, unless it is asked for events
		return true, items(body)
	default:
		return false, slices.Values([][]byte{body})
	}
}

// serverSentEvents yields the data of each event, which is valid until the next.
func serverSentEvents(body []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var data []byte
		for line := range bytes.Lines(body) {
			if value, found := bytes.CutPrefix(line, []byte("data:")); found {
				data = append(data, value...)
			} else if len(data) > 0 && len(bytes.TrimSpace(line)) == 0 {
				if !yield(data) {
					return
				}
				data = data[:0]
			}
		}
		if len(data) > 0 {
			yield(data)
		}
	}
}

// awsEvents yields the payload of each message in AWS's event stream encoding. A message has its own length
// and that of its headers, a checksum, the headers, the payload and another checksum.
func awsEvents(body []byte) iter.Seq[[]byte] {
	const prelude, checksum = 12, 4
	return func(yield func([]byte) bool) {
		for rest := body; len(rest) >= prelude; {
			total, headers := int64(binary.BigEndian.Uint32(rest)), int64(binary.BigEndian.Uint32(rest[4:]))
			if total > int64(len(rest)) || total < prelude+headers+checksum {
				return
			}
			payload := rest[prelude+headers : total-checksum]
			var chunk struct {
				Bytes []byte `json:"bytes"`
			}
			if json.Unmarshal(payload, &chunk, lenient) == nil && chunk.Bytes != nil { // InvokeModel wraps the model's own event
				payload = chunk.Bytes
			}
			if !yield(payload) {
				return
			}
			rest = rest[total:]
		}
	}
}

// items yields the items of a JSON list, as far as it is valid.
func items(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		d := newDecoder(list)
		if _, err := d.ReadToken(); err != nil {
			return
		}
		for {
			if item, err := d.ReadValue(); err != nil || !yield(item) {
				return
			}
		}
	}
}
