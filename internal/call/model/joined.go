package model

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// encode returns the transcript as JSON. If the model said nothing that was understood, that only counts the
// events. cut is set if the stream broke off, or went on beyond the events that were read.
func (t *transcript) encode(cut bool) []byte {
	type shownCall struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments,omitzero"`
	}
	shown := struct {
		Streamed  bool           `json:"streamed"`
		Text      string         `json:"text,omitempty"`
		ToolCalls []shownCall    `json:"tool_calls,omitempty"`
		Reasoning string         `json:"reasoning,omitempty"`
		Finish    string         `json:"finish_reason,omitempty"`
		Error     jsontext.Value `json:"error,omitzero"`
		Rest      string         `json:"rest,omitempty"`
		Events    int            `json:"events_not_shown,omitzero"`
	}{Streamed: true, Text: string(wholeWords(t.text, cut)), Reasoning: string(wholeWords(t.reasoning, cut)), Finish: t.finish}
	for _, c := range t.calls {
		shown.ToolCalls = append(shown.ToolCalls, shownCall{c.name, asValue(wholeWords(c.arguments, cut && !jsontext.Value(c.arguments).IsValid()))})
	}
	if len(t.text)+len(t.reasoning)+len(t.calls) == 0 {
		shown.Events = t.events
	}
	if shown.Error = asValue(t.failure); cut {
		shown.Rest = "[cut off]"
	}
	encoded, _ := json.Marshal(shown, lenient) // asValue has made each part valid
	return encoded
}

// asValue returns text that is JSON as it is, and other text as a string.
func asValue(text []byte) jsontext.Value {
	switch {
	case len(text) == 0:
		return nil
	case jsontext.Value(text).IsValid():
		return text
	default:
		quoted, _ := jsontext.AppendQuote(nil, text) // bytes that are not UTF-8 are replaced
		return quoted
	}
}

// wholeWords drops the last word of a text that may be cut, because the start of a secret is not recognised as one.
func wholeWords(text []byte, cut bool) []byte {
	if !cut {
		return text
	}
	return bytes.TrimRightFunc(text, func(r rune) bool { return r > ' ' && r <= '~' && r != '"' })
}
