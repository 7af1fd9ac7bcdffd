package protocol

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxWidth is the most members of an object, or items of a list, that are put in a table. A table of
	// tiny values takes many times the memory of their text. Values that are only passed on, such as a
	// tool's arguments and its structured content, may be wider.
	MaxWidth = 50_000
	// maxParams is the most members of an agent's message, and of its params. Those are kept for as long
	// as the call runs.
	maxParams = 256
)

// ErrTooWide is the error of an object that has more than MaxWidth members.
var ErrTooWide = fmt.Errorf("an object in it has more than %d members", MaxWidth)

// HasWideObject reports whether JSON has an object, at any depth, with more than MaxWidth members.
func HasWideObject(text []byte) bool {
	if bytes.Count(text, []byte(":")) <= MaxWidth {
		return false
	}
	for d := jsontext.NewDecoder(bytes.NewBuffer(text), lenient); ; {
		if _, err := d.ReadToken(); err != nil {
			return false
		}
		if kind, read := d.StackIndex(d.StackDepth()); kind == '{' && read > 2*MaxWidth { // names and values both count
			return true
		}
	}
}

// isLongList reports whether text is a list of more than MaxWidth items.
func isLongList(text []byte) bool {
	if bytes.Count(text, []byte(",")) < MaxWidth {
		return false
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	_, err := d.ReadToken()
	for n := 0; err == nil && n <= MaxWidth; n++ {
		err = d.SkipValue()
	}
	return err == nil
}

// checkWidth fails for a message with parts that the gateway would not read, although a server would.
func (m *Message) checkWidth() error {
	if max(len(m.members), len(m.Params), len(m.Error)) > maxParams || m.Params == nil && m.members.Get("params").Kind() == '{' {
		return errors.New("it or its params have too many members")
	}
	for _, param := range m.Params {
		if param.Name != "arguments" && HasWideObject(param.Value) {
			return ErrTooWide
		}
	}
	return nil
}
