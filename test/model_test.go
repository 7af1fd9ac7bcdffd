package test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

func modelPrompt(model, text string) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":512,"messages":[{"role":"user","content":%q}]}`, model, text)
}

// modelStream streams a chat completion with an event for each piece, at a cost of 100 tokens in and 7 out.
func modelStream(compress bool, pieces ...string) rig.Handler {
	return func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
		var out io.Writer = w
		w.Header().Set("Content-Type", "text/event-stream")
		if compress {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			out = zipped
		}
		for _, piece := range pieces {
			_, _ = fmt.Fprintf(out, `data: {"model":"big-2026","choices":[{"delta":{"content":%q}}]}`+"\n\n", piece)
		}
		_, _ = io.WriteString(out, `data: {"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":7}}`+"\n\ndata: [DONE]\n\n")
	}
}

func TestModelCallsAreRecordedWithTheirTokens(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `retries: 0, tools: {
		ask: {match: POST /v1/chat/completions}, private: {match: POST /private/chat/completions, redact: [result.choices, args.model]},
		other: {match: POST /other/chat/completions, redact: [result.*.iban]}}`})
	long := strings.SplitAfter(strings.Repeat(strings.Repeat("word ", 200)+"\n", 1500), "\n")
	const usage = `"usage":{"input_tokens":60,"cache_read_input_tokens":40,"cache_creation_input_tokens":0,"output_tokens":7},` +
		`"usageMetadata":{"promptTokenCount":1,"totalTokenCount":2},"details":{"audio_tokens":0,"reasoning_tokens":3,"inputTokens":4}`
	for name, c := range map[string]struct {
		path          string
		answer        rig.Handler
		model, result string
	}{
		"whole":                      {"/v1", rig.JSON(200, `{"model":"big-2026",`+usage+`}`), "big-2026", usage},
		"with no name":               {"/v1", rig.JSON(200, `{`+usage+`}`), "big", usage},
		"streamed":                   {"/v1", modelStream(false, "Pay ", "it."), "big-2026", `{"streamed":true,"text":"Pay it."}`},
		"compressed":                 {"/v1", modelStream(true, "Pay ", "it."), "big-2026", `{"streamed":true,"text":"Pay it."}`},
		"a secret in pieces":         {"/v1", modelStream(false, "Use 4111 1111", " 1111 1111."), "big-2026", `"text":"Use [redacted`},
		"too long to keep":           {"/v1", modelStream(false, long...), "big-2026", `"rest":"[cut off]"`},
		"too long to decode":         {"/v1", modelStream(true, long...), "big-2026", `"rest":"[cut off]"`},
		"with paths to mask":         {"/private", modelStream(false, "Pay ", "it."), "", `{"streamed":true,"text":"[redacted]"}`},
		"with paths to other things": {"/other", modelStream(false, "Use 4111 1111", " 1111 1111."), "big-2026", `"text":"Use [redacted`},
		"token by token": {"/v1", rig.JSON(200, `{"choices":[{"logprobs":{"content":[{"token":"41","bytes":[52,49]}]}},{"logprobs":null}],`+usage+`}`), "big",
			`[{"logprobs":{"content":"[redacted]"}},{"logprobs":null}]`},
	} {
		tool.Answer(c.answer)
		reply := g.Call("POST", c.path+"/chat/completions", modelPrompt("big", name), "Accept-Encoding: gzip").WantFresh(200)
		r, err := admin.Get[admin.CallDetail](t.Context(), g.Admin(), "/v1/calls/"+reply.CallID())
		if err != nil {
			t.Fatal(err)
		}
		rig.Equal(t, name, fmt.Sprintf("%s %s %d %d", r.Kind, r.Model, r.InputTokens, r.OutputTokens), "model "+c.model+" 100 7")
		wantText(t, name, string(r.Result), c.result)
		wantText(t, name, string(r.Args), `"max_tokens":512`)
	}
}

func TestModelCallsInAReportAndARollback(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `retries: 0, unlisted: allow, tools: {pay: {match: POST /pay, undo: {request: DELETE /pay}}}`})
	ask := func(run, model string, answer rig.Handler, headers ...string) rig.Reply {
		tool.Answer(answer)
		return g.Call("POST", "/v1/chat/completions", modelPrompt(model, run), append(headers, "Toolgw-Run: "+run)...)
	}
	small := rig.JSON(200, `{"usage":{"prompt_tokens":10,"completion_tokens":1}}`)

	ask("a", "big", rig.Drop)
	first := ask("a", "big", modelStream(false, "Pay."), "Idempotency-Key: k").WantFresh(200)
	ask("a", "big", modelStream(false, "Pay."), "Idempotency-Key: k").WantReplayOf(first)
	ask("a", "small", small).WantFresh(200)
	g.Call("POST", "/pay", `{}`, "Toolgw-Run: a").WantFresh(200)
	tool.Answer(rig.JSON(401, `{}`))
	g.Call("POST", "/v1/traces/ingest", `{"data":[{"object":"trace"}]}`, "Toolgw-Run: a").WantFresh(401)
	ask("b", "small", small).WantFresh(200)
	ask("c", "small", small, "Toolgw-Model: tuned").WantFresh(200)

	var got []string
	for _, f := range rig.Rows[recovery.RunFigures](g, "runs", "report") {
		if f.By != "agent" {
			got = append(got, fmt.Sprint(f.ID, ": ", f.Runs, f.InputTokens, f.OutputTokens, f.Failed, f.Unsettled, f.Duplicates))
		}
	}
	rig.Equal(t, "the report", strings.Join(got, "\n"), "all: 3 130 10 0 0 0\nmodel big-2026: 1 100 7 0 0 0\nmodel small: 2 20 2 0 0 0\nmodel tuned: 1 10 1 0 0 0")

	runs := rig.Rows[journal.Head](g, "runs", "list")
	rig.Equal(t, "the model of a run that ended with a tool call", runs[2].ID+" "+runs[2].Model, "a small")

	wantText(t, "the case file", g.Run("runs", "export", "a"), `"text":"Pay."`, `"input_tokens":100`, `"model":"big-2026"`)

	plan := rig.Rows[recovery.Progress](g, "runs", "rollback", "a")
	if len(plan) != 1 || plan[0].Tool != "pay" || plan[0].State != recovery.Undone {
		t.Errorf("the rollback has %+v, and should have only the payment", plan)
	}
}
