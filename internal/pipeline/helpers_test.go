package pipeline_test

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// pay is a write, and lookUp a read.
var (
	pay    = pt.Request{Target: "POST /pay", Body: `{"amount":500}`}
	lookUp = pt.Request{Target: "GET /orders"}
)

func keyed(r pt.Request, key string) pt.Request   { r.Key = key; return r }
func from(r pt.Request, agent string) pt.Request  { r.Agent = agent; return r }
func saying(r pt.Request, body string) pt.Request { r.Body = body; return r }

func repeating(r pt.Request, replay pt.Reply) pt.Request { r.Repeat = replay.Repeat; return r }

func withHeader(r pt.Request, name, value string) pt.Request {
	h := http.Header{}
	maps.Copy(h, r.Header)
	h[name], r.Header = []string{value}, h
	return r
}

func wantText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %s", what, part, text)
		}
	}
}

func wantNoSecret(t *testing.T, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s holds %q: %s", what, secret, text)
		}
	}
}
