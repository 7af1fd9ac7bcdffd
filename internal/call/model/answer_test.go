package model_test

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call/model"
)

type answer struct{ contentType, body string }

func (a answer) header() http.Header { return http.Header{"Content-Type": {a.contentType}} }

func whole(body string) answer { return answer{"application/json", body} }

func events(data ...string) answer {
	return answer{"text/event-stream; charset=utf-8", ": hello\r\n\r\nevent: x\r\ndata: " + strings.Join(data, "\r\n\r\ndata:") + "\n\n"}
}

func awsEvents(payloads ...string) answer {
	const headers = "\x0d:message-type\x07\x00\x05event"
	var stream []byte
	for _, payload := range payloads {
		m := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
		m = binary.BigEndian.AppendUint32(m, uint32(len(headers)))
		m = append(binary.BigEndian.AppendUint32(m, crc32.ChecksumIEEE(m)), headers+payload...)
		stream = append(stream, binary.BigEndian.AppendUint32(m, crc32.ChecksumIEEE(m))...)
	}
	return answer{"application/vnd.amazon.eventstream", string(stream)}
}

func chunk(event string) string {
	return `{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `","p":"abc"}`
}

// Each of these answers counts 130 tokens in and 25 out. Each stream says the same, and has a word of its own for its end.
var answers = map[string]struct {
	answer
	model, finish string
}{
	"chat":                                 {whole(`{"model":"m","choices":[{"message":{"content":"Hi"}}],"usage":{"prompt_tokens":130,"completion_tokens":25,"prompt_tokens_details":{"cached_tokens":100}}}`), "m", ""},
	"chat, translated":                     {whole(`{"model":"m","usage":{"prompt_tokens":130,"completion_tokens":25,"cache_read_input_tokens":100}}`), "m", ""},
	"chat, with a member of another shape": {whole(`{"choices":{"a":1},"status":200,"model":"m","usage":{"prompt_tokens":130,"completion_tokens":25}}`), "m", ""},
	"responses":                            {whole(`{"status":"completed","error":null,"model":"m","text":{},"usage":{"input_tokens":130,"input_tokens_details":{"cached_tokens":100},"output_tokens":25}}`), "m", ""},
	"anthropic":                            {whole(`{"type":"message","model":"m","content":[],"usage":{"input_tokens":10,"cache_creation_input_tokens":20,"cache_read_input_tokens":100,"output_tokens":25}}`), "m", ""},
	"gemini":                               {whole(`{"usageMetadata":{"promptTokenCount":130,"cachedContentTokenCount":100,"candidatesTokenCount":5,"thoughtsTokenCount":20},"modelVersion":"m"}`), "m", ""},
	"converse":                             {whole(`{"output":{},"stopReason":"end_turn","usage":{"inputTokens":30,"cacheReadInputTokens":100,"cacheReadInputTokenCount":100,"outputTokens":25}}`), "", ""},
	"ollama":                               {whole(`{"model":"m","response":"Hi","done":true,"prompt_eval_count":130,"eval_count":25}`), "m", ""},

	"chat stream": {events(`{"model":"","choices":[],"prompt_filter_results":[]}`,
		`{"model":"m","choices":[{"index":0,"delta":{"role":"assistant","content":"Pay","reasoning_content":"Hm."},"finish_reason":null}],"usage":null}`,
		`{"choices":[{"index":1,"delta":{"content":"No."}},{"index":0,"delta":{"content":"ing."}}]}`,
		`{"choices":[{"delta":{"content":null,"tool_calls":[{"index":0,"id":"c","function":{"name":"pay","arguments":"{\"n\""}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":4}"}}]},"finish_reason":"tool_calls"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":130,"completion_tokens":25}}`, `[DONE]`), "m", "tool_calls"},
	"responses stream": {events(`{"type":"response.created","response":{"status":"in_progress","model":"m","usage":null}}`,
		`{"type":"response.reasoning_summary_text.delta","delta":"Hm."}`, `{"type":"response.output_text.delta","delta":"Pay"}`,
		`{"type":"response.output_text.delta","delta":"ing."}`, `{"type":"response.output_text.done","text":"Paying."}`,
		`{"type":"response.output_item.added","item":{"type":"function_call","name":"pay","arguments":""}}`,
		`{"type":"response.function_call_arguments.delta","delta":"{\"n\":4}"}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","name":"pay","arguments":"{\"n\":4}"}}`,
		`{"type":"response.completed","response":{"status":"completed","error":null,"model":"m","usage":{"input_tokens":130,"output_tokens":25}}}`), "m", "completed"},
	"anthropic stream": {events(anthropicEvents...), "m", "tool_use"},
	"gemini stream":    {events(geminiEvents...), "m", "STOP"},
	"gemini list":      {whole("[" + strings.Join(geminiEvents, "\n,\r\n") + "]"), "m", "STOP"},
	"converse stream": {awsEvents(`{"role":"assistant"}`, `{"delta":{"reasoningContent":{"text":"Hm."}}}`, `{"contentBlockIndex":0,"delta":{"text":"Paying."}}`,
		`{"start":{"toolUse":{"name":"pay","toolUseId":"t"}}}`, `{"delta":{"toolUse":{"input":"{\"n\":4}"}}}`, `{"stopReason":"tool_use"}`,
		`{"metrics":{"latencyMs":9},"usage":{"inputTokens":130,"outputTokens":25}}`), "", "tool_use"},
	"invoke stream": {awsEvents(chunk(anthropicEvents[0]), chunk(anthropicEvents[1]), chunk(anthropicEvents[2]), chunk(anthropicEvents[3]), chunk(anthropicEvents[4]),
		chunk(anthropicEvents[5]), chunk(`{"delta":{"stop_reason":"tool_use"},"amazon-bedrock-invocationMetrics":{"inputTokenCount":30,"outputTokenCount":25}}`)), "m", "tool_use"},
	"ollama stream": {answer{"application/x-ndjson", `{"model":"m","message":{"role":"assistant","content":"Pay","thinking":"Hm."}}
		{"model":"m","message":{"content":"ing.","tool_calls":[{"function":{"name":"pay","arguments":{"n":4}}}]}}
		{"model":"m","message":{"content":""},"done_reason":"stop","done":true,"prompt_eval_count":130,"eval_count":25}`}, "m", "stop"},
}

var anthropicEvents = []string{
	`{"type":"message_start","message":{"content":[],"model":"m","usage":{"input_tokens":30,"cache_read_input_tokens":100,"output_tokens":1}}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm."}}`,
	`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Paying."}}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","name":"pay","input":{}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"n\""}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":":4}"}}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":25}}`,
}

var geminiEvents = []string{
	`{"candidates":[{"content":{"parts":[{"text":"Hm.","thought":true},{"text":"Pay"}]}}],"usageMetadata":{"promptTokenCount":130,"candidatesTokenCount":1},"modelVersion":"m"}`,
	`{"candidates":[{"content":{"parts":[{"text":"ing."},{"functionCall":{"name":"pay","args":{"n":4}}}]},"finishReason":"STOP"}],` +
		`"usageMetadata":{"promptTokenCount":130,"candidatesTokenCount":5,"thoughtsTokenCount":20}}`,
}

func TestRead(t *testing.T) {
	for name, c := range answers {
		got, want := model.Read(c.header(), []byte(c.body), nil, false), ""
		if c.finish != "" {
			want = `{"streamed":true,"text":"Paying.","tool_calls":[{"name":"pay","arguments":{"n":4}}],"reasoning":"Hm.","finish_reason":"` + c.finish + `"}`
		}
		if got.Model != c.model || got.InputTokens != 130 || got.OutputTokens != 25 || string(got.Joined) != want {
			t.Errorf("%s: got %q, %d in, %d out, and %s", name, got.Model, got.InputTokens, got.OutputTokens, got.Joined)
		}
	}
}

func TestCountsAreFoundInTheTailOfALongAnswer(t *testing.T) {
	for _, name := range []string{"chat", "chat stream", "responses stream", "anthropic stream", "gemini list", "converse stream", "ollama stream"} {
		c := answers[name]
		var tail model.Tail
		for _, piece := range []string{strings.Repeat("x", 100_000), "y", c.body[max(len(c.body)-170, 0) : len(c.body)-20], c.body[len(c.body)-20:]} {
			_, _ = tail.Write([]byte(piece))
		}
		got := model.Read(c.header(), []byte(c.body[:len(c.body)/2]), tail, true)
		if got.InputTokens != 130 || got.OutputTokens != 25 || len(tail) > 10_000 || c.finish != "" && !strings.Contains(string(got.Joined), "[cut off]") {
			t.Errorf("%s: got %d in, %d out, a tail of %d bytes, and %s", name, got.InputTokens, got.OutputTokens, len(tail), got.Joined)
		}
	}
}

func TestCountsInBedrocksHeaders(t *testing.T) {
	header := http.Header{
		"X-Amzn-Bedrock-Input-Token-Count": {"30"}, "X-Amzn-Bedrock-Cache-Read-Input-Token-Count": {"100"}, "X-Amzn-Bedrock-Output-Token-Count": {"25"},
	}
	if got := model.Read(header, []byte(`{"generation":"Hi"}`), nil, false); got.InputTokens != 130 || got.OutputTokens != 25 {
		t.Errorf("got %+v", got)
	}
}

func TestAnErrorInAStreamIsKept(t *testing.T) {
	stream := events(anthropicEvents[2], anthropicEvents[3], anthropicEvents[4], `{"type":"error","error":{"type":"overloaded_error"}}`)
	const want = `{"streamed":true,"text":"Paying.","tool_calls":[{"name":"pay","arguments":"{\"n\""}],"error":{"type":"overloaded_error"}}`
	if got := model.Read(stream.header(), []byte(stream.body), nil, false).Joined; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestNoStreamIsLeftInPieces(t *testing.T) {
	const begin, piece = `{"type":"response.output_item.added","output_index":%d,"item":{"name":%q,"arguments":""}}`,
		`{"type":"response.function_call_arguments.delta","output_index":%d,"delta":%q}`
	for want, c := range map[string]struct {
		answer
		cut bool
	}{
		`"tool_calls":[{"name":"f","arguments":{"pin":1234}}]`: {events(`{"choices":[{"delta":{"function_call":{"name":"f","arguments":"{\"p"}}}]}`,
			`{"choices":[{"delta":{"function_call":{"arguments":"in\":1234}"}}}]}`), false},
		`"tool_calls":[{"name":"f","arguments":{"n":4}},{"name":"g","arguments":"{\"key\":\""}],"rest":"[cut off]"`: {events(
			fmt.Sprintf(begin, 1, "f"), fmt.Sprintf(begin, 2, "g"), fmt.Sprintf(piece, 1, `{"n"`), fmt.Sprintf(piece, 2, `{"key":"sk_`),
			fmt.Sprintf(piece, 1, `:4}`), fmt.Sprintf(piece, 2, `li`)), true},
		`"tool_calls":[{"name":"sh","arguments":"ls"}]`: {events(`{"type":"response.output_item.done","item":{"type":"custom_tool_call","name":"sh","input":"ls"}}`), false},
		`"text":"Hello"`:                   {events(`{"type":"transcript.text.delta","delta":"Hel"}`, `{"type":"transcript.text.delta","delta":"lo"}`), false},
		`"text":"Use ","rest":"[cut off]"`: {events(`{"choices":[{"delta":{"content":"Use sk_li"}}]}`), true},
		`"events_not_shown":2`:             {events(`{"word":"sk_li"}`, `{"word":"ve_"}`), false},
	} {
		if got := model.Read(c.header(), []byte(c.body), nil, c.cut).Joined; string(got) != `{"streamed":true,`+want+`}` {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range answers {
		f.Add(c.contentType, []byte(c.body))
	}
	f.Add("", []byte(`{"usage":{"input_tokens":9223372036854775807,"cache_read_input_tokens":1,"output_tokens":-5}}`))
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		got := model.Read(answer{contentType: contentType}.header(), body, body, len(body)%2 == 0)
		if got.InputTokens < 0 || got.OutputTokens < 0 || got.Joined != nil && !jsontext.Value(got.Joined).IsValid() {
			t.Errorf("got %+v", got)
		}
	})
}

func BenchmarkReadStream(b *testing.B) {
	const event = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1798757170,"model":"m","system_fingerprint":"fp_1",` +
		`"choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null}` + "\n\n"
	header, body := events().header(), []byte(strings.Repeat(event, 1000))
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		model.Read(header, body, nil, false)
	}
}
