package protocol

import (
	"errors"
	"strings"
	"testing"
	"testing/iotest"
)

func TestSkipFindsTheIDAndTheNextEvent(t *testing.T) {
	large := `"result":{"a":"` + strings.Repeat("x", 5000) + `"}`
	for _, data := range []string{`{"jsonrpc":"2.0","id":7,` + large + `}`, `{` + large + `,"jsonrpc":"2.0","id":7}`, `[{` + large + `,"id":7}]`} {
		for _, end := range []string{"\n", "\r\n"} {
			text := strings.ReplaceAll("event: message\ndata: "+data+"\nid: 1\n\ndata: next\n\n", "\n", end)
			events := NewEventReader(iotest.HalfReader(strings.NewReader(text)), 1000)
			if _, err := events.Next(); !errors.Is(err, ErrTooLarge) {
				t.Fatalf("got %v, want ErrTooLarge", err)
			}
			if edges, err := events.Skip(); err != nil || string(EdgeID(edges)) != "7" {
				t.Errorf("no id in %s: %v", edges, err)
			}
			if e, err := events.Next(); err != nil || string(e.Data) != "next" {
				t.Errorf("the next event is %q: %v", e.Data, err)
			}
		}
	}
}
