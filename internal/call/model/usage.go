package model

import (
	"net/http"
	"strconv"
)

// maxCount is more tokens than any call uses. A count above it is ignored, so that no sum can overflow.
const maxCount = 1 << 32

// usage has the names that the providers give to their counts. Each uses only its own.
type usage struct {
	// OpenAI's chat completions and embeddings. These include cached and reasoning tokens.
	PromptTokens     int64 `json:"prompt_tokens"`
	CompletionTokens int64 `json:"completion_tokens"`

	// OpenAI's Responses API, and Anthropic, which counts the tokens of its cache apart.
	Input         int64 `json:"input_tokens"`
	Output        int64 `json:"output_tokens"`
	CacheCreation int64 `json:"cache_creation_input_tokens"`
	CacheRead     int64 `json:"cache_read_input_tokens"`

	// Gemini, which counts the results of its own tools and its reasoning apart.
	Prompt     int64 `json:"promptTokenCount"`
	ToolPrompt int64 `json:"toolUsePromptTokenCount"`
	Candidates int64 `json:"candidatesTokenCount"`
	Thoughts   int64 `json:"thoughtsTokenCount"`

	// Bedrock's Converse and InvokeModel, which count the tokens of their cache apart.
	ConverseInput      int64 `json:"inputTokens"`
	ConverseOutput     int64 `json:"outputTokens"`
	ConverseCacheRead  int64 `json:"cacheReadInputTokens"`
	ConverseCacheWrite int64 `json:"cacheWriteInputTokens"`
	InvokeInput        int64 `json:"inputTokenCount"`
	InvokeOutput       int64 `json:"outputTokenCount"`
	InvokeCacheRead    int64 `json:"cacheReadInputTokenCount"`
	InvokeCacheWrite   int64 `json:"cacheWriteInputTokenCount"`
}

// counts are the tokens of one answer. cached are those of the input that input leaves out.
type counts struct{ input, cached, output int64 }

// add takes in one report. In a stream each report is the total so far, and may leave out a count that
// an earlier one gave. So the highest of each count holds.
func (c *counts) add(u usage) {
	raise(&c.input, u.PromptTokens, u.Input, u.Prompt+u.ToolPrompt, u.ConverseInput, u.InvokeInput)
	raise(&c.output, u.CompletionTokens, u.Output, u.Candidates+u.Thoughts, u.ConverseOutput, u.InvokeOutput)
	if u.PromptTokens == 0 { // a gateway that translates to OpenAI's format may pass on Anthropic's counts as well
		raise(&c.cached, u.CacheCreation+u.CacheRead, u.ConverseCacheRead+u.ConverseCacheWrite, u.InvokeCacheRead+u.InvokeCacheWrite)
	}
}

func raise(count *int64, reported ...int64) {
	for _, n := range reported {
		if n <= maxCount {
			*count = max(*count, n)
		}
	}
}

// addHeader takes in the counts that Bedrock's InvokeModel gives for every model, whatever the form of its body.
func (c *counts) addHeader(h http.Header) {
	count := func(name string) int64 {
		n, _ := strconv.ParseInt(h.Get("X-Amzn-Bedrock-"+name+"-Token-Count"), 10, 64) // other providers have no such header
		return n
	}
	c.add(usage{InvokeInput: count("Input"), InvokeOutput: count("Output"), InvokeCacheRead: count("Cache-Read-Input"), InvokeCacheWrite: count("Cache-Write-Input")})
}
