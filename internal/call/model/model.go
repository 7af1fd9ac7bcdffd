// Package model knows the traffic between an agent and its language model.
//
// Is recognises a model call, and Timeless takes out of its body what differs each time that an agent
// is started. Read finds the model's name, the token counts and the text in an answer. IsTrace recognises
// the uploads with which an agent's SDK reports on itself.
//
// Neither kind of call is work that a run has to do only once. To mistake a write for one of them could
// therefore repeat that write, while the opposite mistake only costs a model call. So the path and the body
// must both agree, which is stricter than the kind guess.Asks, for which a name is enough.
package model

import (
	"bytes"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

// operation is what the last segment of a path says about a model's API.
type operation struct {
	// inputs are the arguments that can hold the model's input. The body must have one of them.
	inputs []string
	// under is set for a name that other APIs use too. It lists the segments that may come before the name,
	// besides a version such as v1. That tells /v1/responses from /surveys/17/responses.
	under []string
}

var (
	gemini  = operation{inputs: []string{"contents", "generateContentRequest"}}
	bedrock = operation{inputs: []string{"messages", "prompt", "inputText", "texts"}}

	operations = map[string]operation{
		// OpenAI, Azure, and the gateways that copy them.
		"completions":    {inputs: []string{"messages", "prompt"}},
		"responses":      {inputs: []string{"input", "prompt", "previous_response_id"}, under: []string{"openai"}},
		"compact":        {inputs: []string{"input", "previous_response_id"}, under: []string{"responses"}},
		"input_tokens":   {inputs: []string{"input"}, under: []string{"responses"}},
		"embeddings":     {inputs: []string{"input", "prompt"}},
		"moderations":    {inputs: []string{"input"}, under: []string{"openai"}},
		"generations":    {inputs: []string{"prompt"}, under: []string{"images"}},
		"speech":         {inputs: []string{"input"}, under: []string{"audio"}},
		"transcriptions": {inputs: []string{"file"}, under: []string{"audio"}},
		"rerank":         {inputs: []string{"documents"}},
		// Anthropic, also on Vertex AI.
		"messages":         {inputs: []string{"messages"}, under: []string{"anthropic"}},
		"count_tokens":     {inputs: []string{"messages"}},
		"rawPredict":       {inputs: []string{"messages"}},
		"streamRawPredict": {inputs: []string{"messages"}},
		// Gemini.
		"generateContent": gemini, "streamGenerateContent": gemini, "countTokens": gemini,
		"embedContent":       {inputs: []string{"content"}},
		"batchEmbedContents": {inputs: []string{"requests"}},
		// Bedrock.
		"converse": bedrock, "converse-stream": bedrock, "invoke": bedrock, "invoke-with-response-stream": bedrock,
		// Ollama and Cohere.
		"chat":     {inputs: []string{"messages"}, under: []string{"api"}},
		"generate": {inputs: []string{"prompt"}, under: []string{"api"}},
		"embed":    {inputs: []string{"input", "texts"}},
	}

	// foreign are arguments that no model takes, and that a payment, a message or an order would have.
	foreign = []string{"to", "from", "recipient", "recipients", "subject", "channel", "amount", "payee", "quantity", "price"}
	// ownIDs are the ids that models and their gateways take. Any other id names an object of some other API.
	ownIDs = []string{
		"previous_response_id", "user_id", "session_id", "request_id", "trace_id", "conversation_id", "chat_id", "model_id",
		"deployment_id", "litellm_session_id", "litellm_trace_id",
	}
)

// lenient accepts JSON as agents and models really write it.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Is reports whether a call asks a model.
func Is(c *call.Call) bool {
	_, is := Asked(c)
	return is
}

// Asked returns the name of the model that a call asks, or false if it is no model call. A call whose
// path does not end in the name of a model's operation costs one look-up.
func Asked(c *call.Call) (name string, is bool) {
	if c.Method != http.MethodPost || c.Operation.Protocol != "" {
		return "", false
	}
	before, last := cutLast(strings.TrimSuffix(c.Path, "/"), "/:")
	op, found := operations[last]
	if !found || !op.mayFollow(before) {
		return "", false
	}
	name, hasInput := nameInPath(before), false
	for member, value := range members(c.Body.Args) {
		switch {
		case slices.Contains(foreign, member), strings.HasSuffix(member, "_id") && !slices.Contains(ownIDs, member):
			return "", false
		case member == "model" && value.Kind() == '"':
			if name == "" {
				name = textOf(value)
			}
		case slices.Contains(op.inputs, member):
			hasInput = hasInput || member != "messages" || op.under == nil || isConversation(value)
		}
	}
	return name, hasInput && name != ""
}

// mayFollow reports whether the operation's name can come after a path. An upstream's URL may hold
// all of that path, so it can be empty.
func (op operation) mayFollow(path string) bool {
	_, parent := cutLast(path, "/")
	isVersion := len(parent) > 1 && parent[0] == 'v' && isDigit(parent[1])
	return op.under == nil || parent == "" || isVersion || slices.Contains(op.under, parent)
}

// cutLast splits text around the last of some separators.
func cutLast(text, separators string) (before, after string) {
	i := strings.LastIndexAny(text, separators)
	return text[:max(i, 0)], text[i+1:]
}

// nameInPath returns the model that ends a path, as Gemini, Bedrock and Azure name it, or "".
func nameInPath(path string) string {
	before, name := cutLast(strings.TrimSuffix(path, "/chat"), "/")
	if _, kind := cutLast(before, "/"); kind != "model" && kind != "models" && kind != "tunedModels" && kind != "deployments" {
		return ""
	}
	name, _ = url.PathUnescape(name) // the adapter has refused a path with a wrong escape
	return name
}

// isConversation reports whether a list of messages begins with one that has a role. Those of a mail or
// SMS API have none.
func isConversation(messages jsontext.Value) bool {
	d := newDecoder(messages)
	var first struct {
		Role string `json:"role"`
	}
	token, err := d.ReadToken()
	return err == nil && token.Kind() == '[' && json.UnmarshalDecode(d, &first) == nil && first.Role != ""
}

func newDecoder(document []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(document), lenient)
}

// members yields the members of a JSON object, as far as it is valid. It yields nothing for other text.
func members(object []byte) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		d := newDecoder(object)
		if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
			return
		}
		for d.PeekKind() == '"' {
			token, err := d.ReadToken()
			if err != nil {
				return
			}
			name := token.String()
			if value, err := d.ReadValue(); err != nil || !yield(name, value) {
				return
			}
		}
	}
}

// textOf returns the text of a JSON string, or "" for another value.
func textOf(value jsontext.Value) string {
	if value.Kind() != '"' {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, value) // bytes that are not UTF-8 are replaced
	return string(text)
}
