package main

import (
	"os"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/config"
)

func TestCheckRunsCasesAndPrintsSchemas(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TOOLGW_SECRET", "")
	for name, text := range map[string]string{
		"c.yaml":     `{auth: {}, upstreams: {a: {url: "http://a.test", allow: 'method == "GET"'}}}`,
		"good.yaml":  "cases: [{name: read, request: GET /, expect: allow}]",
		"bad.yaml":   "cases:\n- {name: write, request: POST /, expect: allow}",
		"empty.yaml": "cases:",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ flags, out, failure string }{
		{"--config c.yaml --cases good.yaml", "ok    read: allow\n1 case passed\n", ""},
		{"--config c.yaml --cases bad.yaml --cases good.yaml", "FAIL  write (bad.yaml:2)\n      expected allow, got denied by a.allow\n", "1 of 2 cases failed"},
		{"--config c.yaml --cases empty.yaml", "", "lists no case"},
		{"--config c.yaml --cases=", "", "cannot read"},
		{"--schema", string(config.JSONSchema()), ""},
		{"--schema=policy", `"title": "toolgw policy file"`, ""},
		{"--schema=other", "", "must be config, policy or cases"},
		{"--schema --cases bad.yaml", "", "cannot go with"},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetArgs(strings.Fields("check " + c.flags))
		err := root.ExecuteContext(t.Context())
		if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) || !strings.Contains(out.String(), c.out) {
			t.Errorf("check %s: %v\n%.500s", c.flags, err, &out)
		}
	}
}
