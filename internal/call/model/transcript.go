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
	OutputIndex  int      `json:"output_index"`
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
	FunctionCall function `json:"function_call"` // the older form of ToolCalls
	PartialJSON  string   `json:"partial_json"`
	ToolUse      struct {
		Input string `json:"input"`
	} `json:"toolUse"`
	StopReason string `json:"stop_reason"`
}

// function is a tool call, or a piece of one. Its arguments are an object, or a piece of the text of one.
type function struct {
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
	Args      jsontext.Value `json:"args"`
	// Input is the text for a custom tool of OpenAI's Responses API.
	Input jsontext.Value `json:"input"`
}

// transcript puts the pieces of a stream together. Of several alternative answers it keeps the first.
type transcript struct {
	text, reasoning []byte
	calls           []toolCall
	// byIndex finds a call by the number that OpenAI gives it, since their pieces may alternate.
	byIndex map[int]int
	events  int
	finish  string
	failure jsontext.Value
}

type toolCall struct {
	name      string
	arguments []byte
}

func (t *transcript) add(e *event) {
	t.events++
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
	case "response.output_text.delta", "response.refusal.delta", "response.audio.transcript.delta", "transcript.text.delta":
		t.text = append(t.text, textOf(e.Delta)...)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		t.reasoning = append(t.reasoning, textOf(e.Delta)...)
	case "response.output_item.added", "response.output_item.done":
		if i, found := t.byIndex[e.OutputIndex]; found && t.calls[i].name == e.Item.Name {
			t.calls[i].arguments = e.Item.arguments()
		} else {
			t.addPiece(e.OutputIndex, e.Item)
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta", "response.mcp_call_arguments.delta":
		t.addPiece(e.OutputIndex, function{Arguments: e.Delta})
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
		t.addPiece(c.Index, c.Function)
	}
	t.addPiece(0, d.FunctionCall)
}

// addPiece begins the tool call that has an index, or adds to its arguments.
func (t *transcript) addPiece(index int, f function) {
	if t.addCall(f) {
		if t.byIndex == nil {
			t.byIndex = map[int]int{}
		}
		t.byIndex[index] = len(t.calls) - 1
	} else if i, found := t.byIndex[index]; found {
		t.calls[i].arguments = append(t.calls[i].arguments, textOf(f.Arguments)...)
	}
}

// addCall begins a tool call if f has a name, and reports whether it did.
func (t *transcript) addCall(f function) bool {
	if f.Name == "" || len(t.calls) == maxToolCalls {
		return false
	}
	t.calls = append(t.calls, toolCall{f.Name, f.arguments()})
	return true
}

func (f function) arguments() []byte {
	object := f.Args
	if f.Arguments.Kind() == '{' {
		object = f.Arguments
	}
	return append(object, cmp.Or(textOf(f.Arguments), textOf(f.Input))...)
}
