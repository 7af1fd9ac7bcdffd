//go:build resume

package resume

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// A reply is what the model says, in no provider's format yet.
type reply struct {
	entry
	// opening and closing are the two halves of its text.
	opening, closing string
	calls            []toolCall
}

type toolCall struct{ id, tool, arguments string }

const givingUp = "A tool failed, so I stop."

// think follows the task as far as the conversation has receipts, and asks for the next tools. It
// never words a call in the same way twice.
func (s *services) think(conversation string) reply {
	turn := 0
	hasNoReceipt := func(tool string) bool { return !strings.Contains(conversation, "["+tool+" ") }
	for turn+1 < len(task) && !slices.ContainsFunc(task[turn+1], hasNoReceipt) {
		turn += 2
	}
	e := s.ledger.add(task[turn][0])
	r := reply{entry: e, opening: e.receipt() + " "}
	switch {
	case turn+1 == len(task):
		r.closing = fmt.Sprintf("Settled: %s. %s", strings.Join(receipts.FindAllString(conversation, -1), ", "), e.lastWords())
	case strings.Contains(conversation, "["+e.step+" "):
		r.closing = givingUp
	default:
		r.closing = "I will use my tools."
		for _, tool := range task[turn+1] {
			r.calls = append(r.calls, toolCall{e.callID(tool), tool, arguments(tool, e.number)})
		}
	}
	return r
}

func arguments(tool string, wording int) string {
	switch {
	case tool == "pay":
		return fmt.Sprintf(`{"claim":%q,"amount":400,"note":"Water damage, in wording %d"}`, claim, wording)
	case slices.Contains(writes, tool):
		return fmt.Sprintf(`{"claim":%q,"note":"We have paid, in wording %d"}`, claim, wording)
	default:
		return fmt.Sprintf(`{"claim":%q}`, claim)
	}
}

// model serves the scripted model in one provider's format.
func (s *services) model(format func(reply) answer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if conversation, err := io.ReadAll(r.Body); err == nil {
			said := s.think(string(conversation))
			s.deliver(w, said.entry, format(said))
		}
	}
}

// chatCompletion is a whole answer of OpenAI's Chat Completions.
func chatCompletion(r reply) answer {
	var calls []string
	finish := "stop"
	for _, c := range r.calls {
		calls = append(calls, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}`, c.id, c.tool, c.arguments))
		finish = "tool_calls"
	}
	return halved("application/json", fmt.Sprintf(`{"id":"chatcmpl-%d","object":"chat.completion","created":1767225600,"model":"gpt-4.1",`+
		`"choices":[{"index":0,"finish_reason":%q,"message":{"role":"assistant","content":%q,"tool_calls":[%s]}}],`+
		`"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120}}`,
		r.number, finish, r.opening+r.closing, strings.Join(calls, ",")))
}

// A stream collects server-sent events, each of which repeats its name as its type.
type stream struct{ strings.Builder }

func (s *stream) event(name, fields string, values ...any) {
	fmt.Fprintf(s, "event: %s\ndata: {\"type\":%q%s}\n\n", name, name, fmt.Sprintf(fields, values...))
}

// responseStream is a streamed answer of OpenAI's Responses API.
func responseStream(r reply) answer {
	const (
		response = `,"response":{"id":"resp_%d","object":"response","created_at":1767225600,"model":"gpt-5","status":%q,"output":[%s],"usage":%s}`
		message  = `{"type":"message","id":"msg_%d","role":"assistant","status":%q,"content":[%s]}`
		delta    = `,"item_id":"msg_%d","output_index":0,"content_index":0,"delta":%q`
		item     = `,"output_index":%d,"item":%s`
		usage    = `{"input_tokens":100,"input_tokens_details":{"cached_tokens":0},"output_tokens":20,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":120}`
	)
	var first, rest stream
	first.event("response.created", response, r.number, "in_progress", "", "null")
	first.event("response.output_item.added", item, 0, fmt.Sprintf(message, r.number, "in_progress", ""))
	first.event("response.output_text.delta", delta, r.number, r.opening)
	rest.event("response.output_text.delta", delta, r.number, r.closing)
	output := []string{fmt.Sprintf(message, r.number, "completed", fmt.Sprintf(`{"type":"output_text","text":%q,"annotations":[]}`, r.opening+r.closing))}
	for _, c := range r.calls {
		output = append(output, fmt.Sprintf(`{"type":"function_call","id":"fc_%s","call_id":%[1]q,"name":%q,"arguments":%q,"status":"completed"}`, c.id, c.tool, c.arguments))
	}
	for i, done := range output {
		rest.event("response.output_item.done", item, i, done)
	}
	rest.event("response.completed", response, r.number, "completed", strings.Join(output, ","), usage)
	return answer{eventStream, first.String(), rest.String()}
}

// messageStream is a streamed answer of Anthropic's Messages API.
func messageStream(r reply) answer {
	const text = `,"index":0,"delta":{"type":"text_delta","text":%q}`
	var first, rest stream
	first.event("message_start", `,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[],`+
		`"usage":{"input_tokens":100,"output_tokens":1}}`, r.number)
	first.event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	first.event("content_block_delta", text, r.opening)
	rest.event("content_block_delta", text, r.closing)
	rest.event("content_block_stop", `,"index":0`)
	stop := "end_turn"
	for i, c := range r.calls {
		rest.event("content_block_start", `,"index":%d,"content_block":{"type":"tool_use","id":%q,"name":%q,"input":{}}`, i+1, c.id, c.tool)
		rest.event("content_block_delta", `,"index":%d,"delta":{"type":"input_json_delta","partial_json":%q}`, i+1, c.arguments)
		rest.event("content_block_stop", `,"index":%d`, i+1)
		stop = "tool_use"
	}
	rest.event("message_delta", `,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":{"output_tokens":20}`, stop)
	rest.event("message_stop", "")
	return answer{eventStream, first.String(), rest.String()}
}
