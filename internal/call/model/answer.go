package model

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Answer is what a model's answer says about itself.
type Answer struct {
	// Model is the name that the answer gives. It may be more exact than the one that was asked for.
	Model string
	// InputTokens includes those that the provider read from its cache or wrote to it, and OutputTokens
	// those of the model's reasoning. They are zero if the answer gives no count.
	InputTokens, OutputTokens int64
	// Joined is a streamed answer as one JSON object, with its pieces of text put together. It is nil
	// for a whole answer. It holds no piece by itself, since a secret cannot be recognised in its pieces.
	Joined []byte
}

// event is a whole answer, or one event of a stream, in any provider's format. Where providers
// give one name to different things, the member stays raw.
type event struct {
	piece
	Model        string `json:"model"`
	ModelVersion string `json:"modelVersion"` // Gemini

	Usage   usage `json:"usage"`
	Gemini  usage `json:"usageMetadata"`
	Bedrock usage `json:"amazon-bedrock-invocationMetrics"`
	// Ollama's counts stand at the top.
	PromptEvalCount int64 `json:"prompt_eval_count"`
	EvalCount       int64 `json:"eval_count"`

	// Message is Anthropic's first event or Ollama's text. Response is that of OpenAI's Responses API, or Ollama's text.
	Message  jsontext.Value `json:"message"`
	Response jsontext.Value `json:"response"`
}

// parseEvent reads as much of an event as it can. An error ends the library's reading, so the members are
// then read one by one, and only those with an unexpected shape are lost.
func parseEvent(text []byte) (e event) {
	if json.Unmarshal(text, &e, lenient) == nil {
		return e
	}
	e = event{}
	for name, value := range members(text) {
		alone, _ := json.Marshal(map[string]jsontext.Value{name: value}, lenient) // both have just been decoded
		_ = json.Unmarshal(alone, &e, lenient)
	}
	return e
}

// Read reads an answer, which may be cut off anywhere. body is decompressed. If it is only the start
// of the answer, cut is set, and tail may be the end, where most providers put their counts.
func Read(header http.Header, body, tail []byte, cut bool) Answer {
	var r reading
	streamed, events := eventsOf(header, body)
	for text := range events {
		r.add(text, streamed, true)
	}
	r.counts.addHeader(header)
	r.addTail(tail)
	answer := Answer{Model: r.model, InputTokens: r.counts.input + r.counts.cached, OutputTokens: r.counts.output}
	if streamed {
		answer.Joined = r.transcript.encode(cut)
	}
	return answer
}

// NameIn is a quicker Read for when only the model's name is needed. It stops at the first event that has one.
func NameIn(header http.Header, body []byte) string {
	var r reading
	_, events := eventsOf(header, body)
	for text := range events {
		if r.add(text, false, true); r.model != "" {
			break
		}
	}
	return r.model
}

// reading is what the events of an answer have said so far.
type reading struct {
	model      string
	counts     counts
	transcript transcript
}

// add takes in one event. An outer one may hold a second, which repeats the form of a whole answer.
func (r *reading) add(text []byte, streamed, outer bool) {
	e := parseEvent(text)
	r.model = cmp.Or(e.Model, e.ModelVersion, r.model)
	for _, u := range []usage{e.Usage, e.Gemini, e.Bedrock, {PromptTokens: e.PromptEvalCount, CompletionTokens: e.EvalCount}} {
		r.counts.add(u)
	}
	if streamed {
		r.transcript.add(&e)
	}
	for _, inner := range []jsontext.Value{e.Message, e.Response} {
		if outer && inner.Kind() == '{' {
			r.add(inner, streamed, false)
		}
	}
}

// addTail looks for the counts in the end of an answer, which begins in the middle of some value.
func (r *reading) addTail(tail []byte) {
	for _, name := range []string{`"usage":`, `"usageMetadata":`, `"prompt_eval_count":`} {
		if i := bytes.LastIndex(tail, []byte(name)); i >= 0 {
			r.add(append([]byte("{"), tail[i:]...), false, false)
		}
	}
}

// maxTail is more than any provider puts after its counts.
const maxTail = 8 << 10

// Tail keeps the end of what is written to it, for Read.
type Tail []byte

// Write implements io.Writer. It never fails.
func (t *Tail) Write(p []byte) (int, error) {
	added := tail(p, maxTail)
	kept := tail(*t, maxTail-len(added))
	*t = append(append((*t)[:0], kept...), added...)
	return len(p), nil
}
