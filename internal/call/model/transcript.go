package model

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxToolCalls bounds the tool calls that are kept of one answer.
const maxToolCalls = 1000

// piece has the members in which the events of a stream carry what the model says.
type piece struct {
	Type  string         `json:"type"`
	Error jsontext.Value `json:"error"`
	// Delta is text in OpenAI's Responses API, and a delta for Anthropic and Bedrock.
	Delta jsontext.Value `json:"delta"`

	Choices []struct { // OpenAI's completions
		Index        int    `json:"index"`
		Delta        delta  `json:"delta"`
		Text         string `json:"text"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Candidates []struct { // Gemini
		Index   int `json:"index"`
		Content struct {
			Parts []struct {
				Text         string   `json:"text"`
				Thought      bool     `json:"thought"`
				FunctionCall function `json:"functionCall"`
			} `json:"parts"`
		} `json:"content"`
		FinishReason string `json:"finishReason"`
	} `json:"candidates"`

	// Each of these begins a tool call: in OpenAI's Responses API, for Anthropic and for Bedrock.
	Item         function `json:"item"`
	ContentBlock function `json:"content_block"`
	Start        struct {
		ToolUse function `json:"toolUse"`
	} `json:"start"`

	Status     string `json:"status"`      // OpenAI's Responses API
	StopReason string `json:"stopReason"`  // Bedrock
	DoneReason string `json:"done_reason"` // Ollama
}

// delta is what one event adds to a message.
type delta struct {
	Content          string `json:"content"`
	Text             string `json:"text"`
	Refusal          string `json:"refusal"`
	Thinking         string `json:"thinking"`
	Reasoning        string `json:"reasoning"`
	ReasoningContent string `json:"reasoning_content"`
	BedrockReasoning struct {
		Text string `json:"text"`
	} `json:"reasoningContent"`

	ToolCalls []struct {
		Index    int      `json:"index"`
		Function function `json:"function"`
	} `json:"tool_calls"`
	PartialJSON string `json:"partial_json"`
	ToolUse     struct {
		Input string `json:"input"`
	} `json:"toolUse"`
	StopReason string `json:"stop_reason"`
}

// function is a tool call, or a piece of one. Its arguments are an object, or a piece of the text of one.
type function struct {
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
	Args      jsontext.Value `json:"args"`
}

// transcript puts the pieces of a stream together. Of several alternative answers it keeps the first.
type transcript struct {
	text, reasoning []byte
	calls           []toolCall
	// byIndex finds a call by the number that OpenAI's chat completions give it, since their pieces may alternate.
	byIndex map[int]int
	finish  string
	failure jsontext.Value
}

type toolCall struct {
	name      string
	arguments []byte
}

func (t *transcript) add(e *event) {
	t.finish = cmp.Or(e.Status, e.StopReason, e.DoneReason, t.finish)
	if kind := e.Error.Kind(); kind == '{' || kind == '"' {
		t.failure = e.Error
	} else if e.Type == "error" {
		t.failure = e.Message
	}
	t.text = append(t.text, textOf(e.Response)...)
	t.addCall(e.ContentBlock)
	t.addCall(e.Start.ToolUse)
	switch e.Type {
	case "response.output_text.delta", "response.refusal.delta":
		t.text = append(t.text, textOf(e.Delta)...)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		t.reasoning = append(t.reasoning, textOf(e.Delta)...)
	case "response.output_item.done":
		t.addCall(e.Item)
	}
	for _, raw := range []jsontext.Value{e.Delta, e.Message} {
		if raw.Kind() == '{' {
			var d delta
			_ = json.Unmarshal(raw, &d, lenient) // a member of another shape is not a piece of text
			t.addDelta(d)
		}
	}
	for _, choice := range e.Choices {
		if choice.Index == 0 {
			t.addDelta(choice.Delta)
			t.text, t.finish = append(t.text, choice.Text...), cmp.Or(choice.FinishReason, t.finish)
		}
	}
	if len(e.Candidates) > 0 && e.Candidates[0].Index == 0 {
		t.finish = cmp.Or(e.Candidates[0].FinishReason, t.finish)
		for _, part := range e.Candidates[0].Content.Parts {
			if part.Thought {
				t.reasoning = append(t.reasoning, part.Text...)
			} else {
				t.text = append(t.text, part.Text...)
			}
			t.addCall(part.FunctionCall)
		}
	}
}

func (t *transcript) addDelta(d delta) {
	t.text = append(t.text, cmp.Or(d.Content, d.Text, d.Refusal)...)
	t.reasoning = append(t.reasoning, cmp.Or(d.Thinking, d.Reasoning, d.ReasoningContent, d.BedrockReasoning.Text)...)
	t.finish = cmp.Or(d.StopReason, t.finish)
	if last := len(t.calls) - 1; last >= 0 {
		t.calls[last].arguments = append(t.calls[last].arguments, cmp.Or(d.PartialJSON, d.ToolUse.Input)...)
	}
	for _, c := range d.ToolCalls {
		if t.addCall(c.Function) {
			if t.byIndex == nil {
				t.byIndex = map[int]int{}
			}
			t.byIndex[c.Index] = len(t.calls) - 1
		} else if i, found := t.byIndex[c.Index]; found {
			t.calls[i].arguments = append(t.calls[i].arguments, textOf(c.Function.Arguments)...)
		}
	}
}

// addCall begins a tool call if f has a name, and reports whether it did.
func (t *transcript) addCall(f function) bool {
	if f.Name == "" || len(t.calls) == maxToolCalls {
		return false
	}
	arguments := f.Args
	if f.Arguments.Kind() == '{' {
		arguments = f.Arguments
	}
	t.calls = append(t.calls, toolCall{f.Name, append(arguments, textOf(f.Arguments)...)})
	return true
}

// encode returns the transcript as JSON, or nil if the model said nothing that was understood. cut is set if
// the stream went on beyond the events that were read.
func (t *transcript) encode(cut bool) []byte {
	if len(t.text)+len(t.reasoning)+len(t.calls) == 0 {
		return nil
	}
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
	}{Streamed: true, Text: string(t.text), Reasoning: string(t.reasoning), Finish: t.finish}
	for _, c := range t.calls {
		shown.ToolCalls = append(shown.ToolCalls, shownCall{c.name, asValue(c.arguments)})
	}
	if shown.Error = asValue(t.failure); cut {
		shown.Rest = "[cut off]"
	}
	encoded, _ := json.Marshal(shown, lenient) // an error leaves nil, and the stream is then recorded as it came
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
