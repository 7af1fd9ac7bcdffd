package config

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgw/toolgw/internal/config/schema"
)

var updateSchemas = flag.Bool("update", false, "rewrite the JSON Schemas in policies/")

func TestJSONSchemasAreCurrent(t *testing.T) {
	for name, want := range map[string][]byte{"toolgw": JSONSchema(), "policy": PolicyJSONSchema(), "cases": CasesJSONSchema()} {
		path := "../../policies/" + name + ".schema.json"
		if *updateSchemas {
			writeFile(t, path, string(want))
		}
		if got := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("\r"), nil); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run: go test ./internal/config -run TestJSONSchemasAreCurrent -update", path)
		}
	}
}

// fits checks YAML as an editor sees it: with its anchors resolved, and no ${} filled in.
func fits(t *testing.T, s *schema.Schema, text string) error {
	t.Helper()
	r := newReport("c.yaml")
	root := parseDocument([]byte(text), requiredKeys, r)
	if root == nil {
		t.Fatal(r.err())
	}
	escaped := map[*node]bool{}
	var escape func(*node)
	escape = func(n *node) {
		if !escaped[n] {
			escaped[n], n.text = true, string(bytes.ReplaceAll([]byte(n.text), []byte("${"), []byte("$${")))
		}
		for _, item := range n.items {
			escape(item)
		}
		for _, e := range n.entries {
			escape(e.value)
		}
	}
	escape(root)
	return s.CheckArgs((&decoder{report: r}).appendJSON(nil, root, origin{}))
}

func TestDocumentedConfigsFitTheJSONSchema(t *testing.T) {
	s := must(schema.Compile(JSONSchema()))
	for name, block := range documentedConfigs(t) {
		if err := fits(t, s, block); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestReadyMadeFilesFitTheirJSONSchemas(t *testing.T) {
	configs, policies, tables := must(schema.Compile(JSONSchema())), must(schema.Compile(PolicyJSONSchema())), must(schema.Compile(CasesJSONSchema()))
	files := map[string]*schema.Schema{"../../policies/cases/toolgw.yaml": configs}
	for _, path := range must(filepath.Glob("../../policies/*.yaml")) {
		files[path], files["../../policies/cases/"+filepath.Base(path)] = policies, tables
	}
	for path, s := range files {
		if err := fits(t, s, string(must(os.ReadFile(path)))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestJSONSchemaAgreesWithTheLoader(t *testing.T) {
	s := must(schema.Compile(JSONSchema()))
	for text, valid := range map[string]bool{
		"x-a: &a {retries: 1}\n" + inUpstream + "    <<: *a":          true,
		inUpstream + "    retries: ${UNSET_RETRIES:-1}":               true,
		inUpstream + "    retries: '3'":                               true,
		inUpstream + "    hold: 0":                                    true,
		inUpstream + "    timeout: 1h30m":                             true,
		inUpstream + "    not_run_on: 503":                            true,
		inUpstream + "    key_header: ''":                             true,
		inUpstream + "    tools:":                                     true,
		inUpstream + "    headers: {X-Version: 2}":                    true,
		inUpstream + "    limits: {per: agent, window: 1h, max: 0.5}": true,
		oneUpstream + "auth: {anonymous: '${UNSET_ANONYMOUS:-true}'}": true,
		oneUpstream + "auth:":                                         true,
		minimal + "mode: ${UNSET_MODE:-observe}":                      true,
		minimal + "requests: {max_body: 1MiB, max_stored: 4096}":      true,
		minimal + "audit: {mask: [emails, {pattern: 'EMP-.+'}]}":      true,
		minimal + "audit: {mask: [{regexp: 'EMP-.+'}]}":               false,
		oneUpstream:                                                       false,
		minimal + "mode: watch":                                           false,
		minimal + "listen: ''":                                            false,
		minimal + "rules: [{name: a, then: deny}]":                        false,
		minimal + "requests: {max_body: large}":                           false,
		oneUpstream + "auth: {anonymous: perhaps}":                        false,
		inUpstream + "    retrys: 1":                                      false,
		inUpstream + "    retries: 11":                                    false,
		inUpstream + "    timeout: 30":                                    false,
		inUpstream + "    not_run_on: [404]":                              false,
		inUpstream + "    x-note: only the top level has these":           false,
		inUpstream + "    limits: [{per: [team], window: 1h, max: 1000}]": false,
	} {
		_, loadErr := Parse([]byte(text), "c.yaml", t.TempDir(), Overrides{})
		if schemaErr := fits(t, s, text); (loadErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("for:\n%s\nwant valid: %t\nloader: %v\nschema: %v", text, valid, loadErr, schemaErr)
		}
	}
}
