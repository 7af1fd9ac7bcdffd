package model_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/call/model"
)

// callOf reads a call that is written as "METHOD PATH BODY". CHAT stands for a conversation.
func callOf(text string) *call.Call {
	parts := strings.SplitN(strings.ReplaceAll(text, "CHAT", `"messages": [{"content": "Pay?", "role": "user"}]`), " ", 3)
	return &call.Call{Method: parts[0], Path: parts[1], Header: http.Header{}, Body: call.JSONBody([]byte(parts[2]))}
}

func TestModelCalls(t *testing.T) {
	for text, want := range map[string]string{
		`POST /v1/chat/completions {CHAT, "model": "gpt-5", "stream": true}`:                            "gpt-5",
		`POST /chat/completions/ {"model": "m", CHAT, "user_id": "kim"}`:                                "m",
		`POST /v1/chat/completions {"model": "m", "messages": []}`:                                      "m",
		`POST /v1/completions {"model": "m", "prompt": "a"}`:                                            "m",
		`POST /v1/responses {"model": "m", "input": [], "previous_response_id": "resp_1"}`:              "m",
		`POST /responses {"model": "m", "input": "a"}`:                                                  "m",
		`POST /openai/responses {"model": "m", "input": "a"}`:                                           "m",
		`POST /v1/responses/compact {"model": "m", "input": []}`:                                        "m",
		`POST /v1/responses/input_tokens {"model": "m", "input": []}`:                                   "m",
		`POST /v1/embeddings {"model": "m", "input": ["a"]}`:                                            "m",
		`POST /openai/deployments/prod/chat/completions {CHAT}`:                                         "prod",
		`POST /openai/deployments/prod/embeddings {"input": "a"}`:                                       "prod",
		`POST /v1/messages {"model": "claude", "max_tokens": 9, CHAT}`:                                  "claude",
		`POST /v1/messages/count_tokens {"model": "claude", CHAT}`:                                      "claude",
		`POST /v1/projects/p/locations/l/publishers/anthropic/models/claude@1:streamRawPredict {CHAT}`:  "claude@1",
		`POST /v1/projects/p/locations/l/publishers/anthropic/models/claude@1:rawPredict {CHAT}`:        "claude@1",
		`POST /v1beta/models/gemini-2.5-pro:generateContent {"contents": []}`:                           "gemini-2.5-pro",
		`POST /v1beta/models/gemini-2.5-pro:streamGenerateContent {"contents": []}`:                     "gemini-2.5-pro",
		`POST /v1beta/models/gemini-2.5-pro:countTokens {"contents": []}`:                               "gemini-2.5-pro",
		`POST /v1beta/models/e:embedContent {"content": {}}`:                                            "e",
		`POST /v1beta/models/e:batchEmbedContents {"requests": []}`:                                     "e",
		`POST /model/anthropic.claude-v2%3A0/converse-stream {CHAT}`:                                    "anthropic.claude-v2:0",
		`POST /model/anthropic.claude-v2:0/invoke {"anthropic_version": "bedrock-2023-05-31", CHAT}`:    "anthropic.claude-v2:0",
		`POST /model/amazon.titan-embed-text-v2:0/invoke {"inputText": "a"}`:                            "amazon.titan-embed-text-v2:0",
		`POST /model/meta.llama3-8b-instruct-v1:0/invoke-with-response-stream {"prompt": "Refund it?"}`: "meta.llama3-8b-instruct-v1:0",
		`POST /api/chat {"model": "llama3", CHAT}`:                                                      "llama3",
		`POST /api/generate {"model": "llama3", "prompt": "a"}`:                                         "llama3",
		`POST /api/embed {"model": "llama3", "input": "a"}`:                                             "llama3",
	} {
		c := callOf(text)
		if name, is := model.Asked(c); !is || name != want {
			t.Errorf("%s: got %q, %v, want %q", text, name, is, want)
		}
		// Otherwise asking the same thing twice would be refused as a duplicate.
		if kind := guess.Of(c); kind.Changes() {
			t.Errorf("%s: it is guessed that it %q", text, kind)
		}
	}
}

func TestWritesDoNotPassForModelCalls(t *testing.T) {
	for _, text := range []string{
		`POST /v1/messages {"to": "+15550100", "text": "Hi"}`,
		`POST /v1/messages {"model": "reminder", "messages": [{"to": "+15550100", "text": "Hi"}]}`,
		`POST /v1/messages {"model": "m", CHAT, "to": "+15550100"}`,
		`POST /v1/messages {CHAT}`,
		`POST /v1/messages/batches {"model": "m", CHAT}`,
		`POST /v1/threads/thread_1/messages {"model": "m", CHAT}`,
		`POST /responses {"answers": [9]}`,
		`POST /surveys/17/responses {"model": "nps", "input": "9"}`,
		`POST /v1/responses {"model": "nps", "input": "9", "survey_id": 17}`,
		`POST /v1/responses {"model": {"id": 1}, "input": "9"}`,
		`POST /courses/7/completions {"student": "kim"}`,
		`POST /v1/completions {"model": "m", "prompt": "a", "amount": 400}`,
		`POST /invoices/generate {"model": "standard", "prompt": "a"}`,
		`POST /functions/pay/invoke {"prompt": "a"}`,
		`POST /agent/invoke {"input": {CHAT}}`,
		`POST /v1/fine_tuning/jobs {"model": "m", "input": "a"}`,
		`POST /orders {"model": "m", CHAT}`,
		`PUT /v1/chat/completions {"model": "m", CHAT}`,
		`POST /v1/chat/completions [{"model": "m", CHAT}]`,
		`POST /v1/chat/completions not JSON`,
	} {
		if model.Is(callOf(text)) {
			t.Errorf("%s passes for a model call", text)
		}
	}
	overMCP := callOf(`POST /completions {"model": "m", CHAT}`)
	overMCP.Operation.Protocol = call.MCP
	if model.Is(overMCP) {
		t.Error("an MCP tool passes for a model")
	}
}

func TestTraces(t *testing.T) {
	for text, want := range map[string]bool{
		`POST /v1/traces/ingest {"data": [{"object": "trace.span"}]}`:  true,
		`POST /runs/batch {"post": [{"dotted_order": "2026"}]}`:        true,
		`PATCH /api/v1/runs/7 {"dotted_order": "2026"}`:                true,
		`POST /api/public/otel/v1/traces {"resourceSpans": []}`:        true,
		`POST /api/7/envelope/ {"event_id": "a", "sent_at": "2026"}`:   true,
		`POST /runs/batch [{"assistant_id": "payer"}]`:                 false,
		`POST /runs {"pipeline": "payroll"}`:                           false,
		`POST /v1/logs {"hours": 8}`:                                   false,
		`POST /payouts {"resourceSpans": [], "dotted_order": "trace"}`: false,
		`DELETE /v1/traces {"resourceSpans": []}`:                      false,
	} {
		if got := model.IsTrace(callOf(text)); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	binary := callOf("POST /v1/metrics \n\x00")
	binary.Header.Set("Content-Type", "application/x-protobuf")
	if !model.IsTrace(binary) {
		t.Error("OTLP in protobuf is not recognised")
	}
}

func BenchmarkOtherCall(b *testing.B) {
	c := callOf(`POST /v1/payment_intents/pi_17/refunds {"amount": 400}`)
	for b.Loop() {
		if model.Is(c) || model.IsTrace(c) {
			b.Fatal("a refund passes for something else")
		}
	}
}
