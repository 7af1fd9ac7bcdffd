package config_test

import (
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/config"
)

func TestEachMistakeInUndoBeforeGetsOneError(t *testing.T) {
	for tool, want := range map[string]string{
		`undo: {request: "PUT /t/{{ before.id }}"}`: "only an undo that has the key before",
		`allow: before.ok`:                          "only an undo that has the key before",
		`undo: {before: {request: "GET /t/{{ before.id }}"}, request: "PUT /t/{{ before.id }}"}`: "only an undo that has the key before",
		`undo: {before: {request: "GET /t/{{ result.id }}"}, request: "PUT /t/{{ before.id }}"}`: "there is no result yet",
		`undo: {before: {request: "GET /t/{{ params.no }}"}, request: "PUT /t/{{ before.id }}"}`: "reads params.no",
		`undo: {before: {request: "GET /t"}, request: "PUT /t"}`:                                 "would be read for nothing",
		`undo: {before: {request: "GET /t"}, request: "PUT /t/{{ before. }}"}`:                   "does not compile",
		`undo: {before: {request: "DELETE /t"}, request: "PUT /t/{{ before.id }}"}`:              "must only read",
		`undo: {before: {upstream: no, request: "GET /t"}, request: "PUT /t/{{ before.id }}"}`:   "names no upstream",
	} {
		text := `{auth: {}, upstreams: {api: {url: "https://tool.example", tools: {edit: {match: "PATCH /t/{id}", ` + tool + `}}}}}`
		_, err := config.Parse([]byte(text), "toolgw.yaml", t.TempDir(), config.Overrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Count(err.Error(), "toolgw.yaml") != 1 {
			t.Errorf("%s: got %v, want one error with %q", tool, err, want)
		}
	}
}
