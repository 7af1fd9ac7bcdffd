package protocol

import (
	"bytes"
	stdjson "encoding/json" // as the reader of a server: it ignores case, and merges repeated names
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// checkMessage reports whether text passed Check. If so, a server must read the call
// that the gateway judged.
func checkMessage(t rapid.TB, text string) bool {
	m, err := Parse([]byte(text))
	if isObject := stdjson.Valid([]byte(text)) && strings.TrimSpace(text)[0] == '{'; (err == nil) != isObject {
		t.Fatalf("%s: got %v", text, err)
	}
	if err != nil || m.Check() != nil {
		return false
	}
	type params struct{ Name, Arguments, URI stdjson.RawMessage }
	type reading struct {
		ID, Result stdjson.RawMessage
		Method     string
		Params     params
	}
	var server reading
	if err := stdjson.Unmarshal([]byte(text), &server); err != nil && m.Method != "" {
		t.Fatalf("%s: a server gets %v", text, err)
	}
	gateway := reading{[]byte(m.ID), []byte(m.Result), m.Method,
		params{[]byte(m.Params.Get("name")), []byte(m.Params.Get("arguments")), []byte(m.Params.Get("uri"))}}
	if diff := cmp.Diff(server, gateway); diff != "" {
		t.Fatalf("%s (-server +gateway):\n%s", text, diff)
	}
	return true
}

func TestAServerReadsTheMessageThatWasChecked(t *testing.T) {
	inParams := proptest.Joined(2, `,"arguments":{"a":1}`, `,"Name":"b"`, `,"n\u0061me":"c"`, `,"argumentſ":{}`, `,"URI":"u"`, `,"uri":"v"`, `,"x":1`)
	more := rapid.SliceOfN(rapid.SampledFrom([]string{
		`"id":1`, `"id":"1"`, `"ID":2`, `"id":null`, `"Method":"n"`, `"\u006dethod":"o"`, `"params":{"name":"d"}`, `"paramſ":{}`, `"result":{}`, `"x":[]`,
	}), 0, 2)
	proptest.Check(t, func(t *rapid.T) {
		extra, extraParams := more.Draw(t, "members"), inParams.Draw(t, "params")
		members := append([]string{`"jsonrpc":"2.0"`, ` "method" : "m"`, `"params":{"name":"a"` + extraParams + `}`}, extra...)
		text := "{" + strings.Join(rapid.Permutation(members).Draw(t, "order"), ",") + "}"
		if !checkMessage(t, text) && len(extra)+len(extraParams) == 0 {
			t.Fatalf("%s is refused", text)
		}
	})
}

func FuzzMessage(f *testing.F) {
	for text := range messages {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkMessage(t, text) })
}

// dispatched is an event as a client gets it.
type dispatched struct{ Type, LastID, Data string }

// standardEvents follows the HTML standard's steps on a whole stream.
func standardEvents(text string) (events []dispatched) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF")), "\n")
	var e dispatched
	for _, line := range lines[:len(lines)-1] {
		name, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if e.Data != "" {
				events = append(events, dispatched{e.Type, e.LastID, strings.TrimSuffix(e.Data, "\n")})
			}
			e = dispatched{LastID: e.LastID}
		case name == "event":
			e.Type = value
		case name == "data":
			e.Data += value + "\n"
		case name == "id" && !strings.Contains(value, "\x00"):
			e.LastID = value
		}
	}
	return events
}

// trickle gives up to size bytes a read.
type trickle struct {
	io.Reader
	size int
}

func (r trickle) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), r.size)]) }

func checkStream(t rapid.TB, text string, readSize uint8) {
	events, err := readEvents(trickle{strings.NewReader(text), int(readSize) + 1}, int64(len(text)))
	if !errors.Is(err, io.EOF) {
		t.Fatalf("%q: %v", text, err)
	}
	var relayed bytes.Buffer
	for _, e := range events {
		relayed.Write(e.Encode())
	}
	if diff := cmp.Diff(standardEvents(text), standardEvents(relayed.String()), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%q (-sent +relayed):\n%s", text, diff)
	}
}

func TestStreamsAreRelayedAsTheStandardReadsThem(t *testing.T) {
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"data:", "data: ", "data", "", "", "event:", "id: ", "retry:", ":", "Data:", "\uFEFFdata:"}).Draw(t, "field") +
			proptest.Joined(2, "a", " ", ":", "\x00", "\xff").Draw(t, "value") +
			rapid.SampledFrom([]string{"\n", "\r", "\r\n", "\n\n", "\r\r", ""}).Draw(t, "end")
	})
	proptest.Check(t, func(t *rapid.T) {
		checkStream(t, strings.Join(rapid.SliceOfN(line, 3, 30).Draw(t, "lines"), ""), rapid.Uint8().Draw(t, "read size"))
	})
}

func FuzzStream(f *testing.F) {
	for text := range streams {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, readSize uint8) { checkStream(t, text, readSize) })
}
