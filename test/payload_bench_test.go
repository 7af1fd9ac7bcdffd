package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkLargePrompt times a model call of a megabyte, whose record leaves out most of it.
func BenchmarkLargePrompt(b *testing.B) {
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"choices":[{"message":{"role":"assistant","content":"Done."}}]}`)
	}))
	defer model.Close()
	g := rig.Start(b, rig.Config{URL: model.URL})
	const sentence, row = "The customer returned the item unopened, and asked for a refund.\n", `{"order":"ord_17","amount":1999},`
	for _, c := range []struct{ name, content string }{
		{"long messages", strings.Repeat(sentence, 30)},
		{"JSON in messages", "[" + strings.Repeat(row, 60) + "1]"},
		{"short messages", strings.Repeat(sentence, 2)},
	} {
		message := `{"role":"user","content":` + strconv.Quote(c.content) + `}`
		body := `{"model":"m","messages":[` + strings.Repeat(message+",", 1<<20/len(message)) + message + "]}"
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				g.Call("POST", "/v1/chat/completions", body).WantFresh(200)
			}
		})
	}
}
