package protocol

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
)

func readEvents(r io.Reader, limit int64) (events []Event, err error) {
	for reader := NewEventReader(r, limit); ; {
		e, err := reader.Next()
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
}

var streams = map[string][]Event{
	"data: a\n\n":                         {{Data: []byte("a")}},
	"\xef\xbb\xbfdata:a\r\ndata:  b\r\r":  {{Data: []byte("a\n b")}},
	"event: e\nid: 1\nretry: 5\ndata\n\n": {{Type: "e", ID: "1", HasID: true, Retry: "5", Data: []byte{}}},
	"\n\n: hi\nid\n: inside\n\n":          {{Comment: true}, {HasID: true}},
	"id: a\x00b\ndata: 1\n\n":             {{Data: []byte("1")}},
	"data: whole\n\ndata: cut short\n":    {{Data: []byte("whole")}},
}

func TestEventsAreReadHoweverTheyArrive(t *testing.T) {
	for text, want := range streams {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := readEvents(r, 100)
			if diff := cmp.Diff(want, got); diff != "" || !errors.Is(err, io.EOF) {
				t.Errorf("%q: %v\n%s", text, err, diff)
			}
		}
	}
}

func TestTheLimitIsOnOneEvent(t *testing.T) {
	for text, want := range map[string]error{
		strings.Repeat("data: 1234\n\n", 50): io.EOF,
		"data: 12345\n\n":                    ErrTooLarge,
		"data\ndata\ndata\n\n":               ErrTooLarge,
		":" + strings.Repeat("x", 5000):      ErrTooLarge,
	} {
		if _, err := readEvents(strings.NewReader(text), 10); !errors.Is(err, want) {
			t.Errorf("%.20q: got %v, want %v", text, err, want)
		}
	}
}

func TestABatchIsSplitWithItsIDLast(t *testing.T) {
	got := Event{ID: "7", HasID: true, Data: []byte(` [{"a":1}, {"b":2}]`)}.Split()
	if diff := cmp.Diff([]Event{{Data: []byte(`{"a":1}`)}, {ID: "7", HasID: true, Data: []byte(`{"b":2}`)}}, got); diff != "" {
		t.Error(diff)
	}
}

// An agent must read the events that the gateway read, and no others.
func FuzzEventsSurviveEncoding(f *testing.F) {
	for text := range streams {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		events, _ := readEvents(strings.NewReader(text), 1<<20)
		for _, e := range events {
			want := []Event{e}
			if cmp.Equal(e, Event{}) {
				want = nil
			}
			got, _ := readEvents(bytes.NewReader(e.Encode()), 1<<22)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}

var messages = map[string]bool{
	`{"jsonrpc":"2.0","id":1,"method":"m","params":{"name":"a"},"x":[1.0]}`: true,
	`{"jsonrpc":"2.0","method":"m","params":null}`:                          true,
	`{"jsonrpc":"2.0","id":"a","result":{}}`:                                true,
	`{"jsonrpc":"2.0","id":null,"error":{"code":1}}`:                        true,
	`{"jsonrpc":"2.0","id":1,"method":"m"} {}`:                              false,
	`{"jsonrpc":"1.0","id":1,"method":"m"}`:                                 false,
	`{"jsonrpc":"2.0","id":1}`:                                              false,
	`{"jsonrpc":"2.0","id":{},"method":"m"}`:                                false,
	`{"jsonrpc":"2.0","id":1,"method":7,"result":{}}`:                       false,
	`{"jsonrpc":"2.0","id":1,"method":"m","result":{}}`:                     false,
	`{"jsonrpc":"2.0","id":1,"method":"m","\u006dethod":"n"}`:               false,
	`{"jsonrpc":"2.0","id":1,"method":"m","paramſ":{}}`:                     false,
	`{"jsonrpc":"2.0","id":1,"method":"m","params":{"URI":"a"}}`:            false,
	`{"jsonrpc":"2.0","id":1,"method":"m","params":[]}`:                     false,
}

func TestCheck(t *testing.T) {
	for text, good := range messages {
		m, err := Parse([]byte(text))
		if err == nil {
			err = m.Check()
		}
		if (err == nil) != good {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// Setting a member must leave every other as it was, and the input untouched.
func FuzzObjectsSurviveEditing(f *testing.F) {
	for text := range messages {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		input := []byte(text)
		o, err := ParseObject(input)
		if value := jsontext.Value(text); (err == nil) != (value.IsValid(lenient) && value.Kind() == '{') {
			t.Fatalf("got %v, unlike the JSON library", err)
		}
		again, err := ParseObject(o.With("id", Quote("new")).JSON())
		if err != nil || again.Text("id") != "new" || string(input) != text || !bytes.Equal(again.Without("id").JSON(), o.Without("id").JSON()) {
			t.Fatalf("got %s, %v", again.JSON(), err)
		}
	})
}

func TestAResponseAnswersOnlyItsID(t *testing.T) {
	for ids, want := range map[[2]string]bool{{`1`, `1.0`}: true, {`"a"`, `"\u0061"`}: true, {`1`, `"1"`}: false, {`1`, `2`}: false, {`null`, `0`}: false} {
		if got := Success(jsontext.Value(ids[0]), Object{}.JSON()).Answers(jsontext.Value(ids[1])); got != want {
			t.Errorf("%v: got %t", ids, got)
		}
	}
}

func FuzzHeadersAgreeOnlyWithTheirMessage(f *testing.F) {
	for _, name := range []string{"refund", " a", "größe", "=?base64?YQ==?=", "a\r\nb", ""} {
		f.Add(name)
	}
	request := func(name string) *Message {
		return Request(Quote("1"), CallTool, Object{{"name", Quote(name)}}.WithMeta(MetaVersion, Quote(Stateless)))
	}
	f.Fuzz(func(t *testing.T, name string) {
		h := http.Header{}
		request(name).SetHeaders(h)
		if err := request(name).CheckHeaders(h, true); err != nil || strings.ContainsAny(h.Get(NameHeader), "\r\n") {
			t.Fatalf("%v with %q", err, h)
		}
		if request(name+"x").CheckHeaders(h, true) == nil {
			t.Fatalf("%q agrees with another name", h)
		}
	})
}

func TestAnEncodedNameIsNotTakenLiterally(t *testing.T) {
	const name = "=?base64?d2lwZQ==?=" // wipe
	if Request(Quote("1"), CallTool, Object{{"name", Quote(name)}}).CheckHeaders(http.Header{NameHeader: {name}}, true) == nil {
		t.Error("a header that names wipe agrees with a body that does not")
	}
}
