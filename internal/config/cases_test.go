package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInCases(t *testing.T) {
	cfg := parse(t, "auth: {}\nupstreams: {billing: {url: 'http://a.test'}, mail: {url: 'http://b.test'}}")
	const start = "cases:\n- name: a\n  upstream: mail\n  expect: allow\n"
	for text, want := range map[string]string{
		"# nothing\n":                            ":1:1: the file is empty; it needs the key cases",
		"\uFEFF# nothing\r\n":                    ":1:1: the file is empty; it needs the key cases",
		"cases: []":                              ":1:1: cases: lists no case",
		"- name: a":                              "must be a mapping with the key cases",
		start:                                    ":2:3: cases[0].request: is required",
		start + "  request: /a":                  ":5:12: cases[0].request: must be a method and",
		start + "  request: GET /%zz":            ":5:12: cases[0].request: must be a method and",
		start + "  request: GET /\n  scope: a":   `:6:3: cases[0]: unknown key "scope"; did you mean "scopes"?`,
		start + "  request: GET /\n  args: text": ":6:9: cases[0].args: must be a mapping or a list",
		start + "  request: GET /\n  args: {}\n  body: a":                     ":7:9: cases[0].body: cannot stand beside args",
		start + "  request: GET /\n  claims: [a]":                             "cases[0].claims: must be a mapping",
		start + "  request: GET /\n  headers: {a b: c}":                       "is not a valid header name",
		"cases: [{name: a, request: GET /, expect: allow}]":                   "cases[0].upstream: must be billing or mail",
		"cases: [{name: a, request: GET /, expect: allow, upstream: biling}]": `did you mean "billing"?`,
		"cases: [{name: a, request: GET /, expect: deny, upstream: mail}]":    "cases[0].expect: must be allow, denied,",
	} {
		path := filepath.Join(t.TempDir(), "cases.yaml")
		writeFile(t, path, text)
		if _, err := LoadCases(path, cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("for:\n%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}
