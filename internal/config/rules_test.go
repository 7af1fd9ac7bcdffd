package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInAPolicyNameTheirLine(t *testing.T) {
	const rule = "  - {name: a, when: 'true', then: deny}\n"
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "bad.yaml"), "rules:\n"+rule+"  - {name: b, when: agnet, then: deny}\n")
	writeFile(t, filepath.Join(dir, "good.yaml"), "rules:\n"+rule)
	writeFile(t, filepath.Join(dir, "empty.yaml"), "# no rules yet\n")
	for _, c := range []struct{ text, place, want string }{
		{inUpstream + "    allow: agent ==\n", "c.yaml:5", "does not compile"},
		{inUpstream + "    allow: agent\n", "c.yaml:5", "must give true or false"},
		{inUpstream + "    allow: '{{ true }}'\n", "c.yaml:5", "needs no {{ }}"},
		{inUpstream + "    effect: '{{ nope }}'\n", "c.yaml:5", "undeclared"},
		{inUpstream + "    dedupe: {sets: '{{ path'}\n", "c.yaml:5", "no }}"},
		{inUpstream + "    limits: [{per: all, window: 1h, max: 1, cost: agent}]\n", "c.yaml:5", "must give a number"},
		{inUpstream + "    limits: [{per: all, window: 1h, max: -1}]\n", "c.yaml:5", "from 0 to 1e12"},
		{inUpstream + "    tools:\n      t: {match: 'GET /{a}', allow: params.b == ''}\n", "c.yaml:6", "has no {b}"},
		{inUpstream + "    tools:\n      t: {match: GET /, schema: {args: {type: 1}}}\n", "c.yaml:6", "JSON Schema"},
		{minimal + "rules:\n  - {name: a, when: result.x, then: deny}\n", "c.yaml:4", "no result yet"},
		{minimal + "policies: [bad.yaml]\n", "bad.yaml:3", "agnet"},
		{minimal + "policies: [empty.yaml]\n", "empty.yaml:1", "the file is empty; it needs the key rules"},
		{minimal + "policies: [none.yaml]\n", "c.yaml:3", "cannot read"},
		{minimal + "policies: [good.yaml]\nrules:\n" + rule, "good.yaml:2", "earlier rule"},
	} {
		_, err := Parse([]byte(c.text), "c.yaml", dir, Overrides{})
		if err == nil || !strings.Contains(err.Error(), c.place) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("for:\n%s got: %v\nwant: %s and %s", c.text, err, c.place, c.want)
		}
	}
}

func TestOnlyThePolicyChangesItsVersion(t *testing.T) {
	dir := t.TempDir()
	version := func(when, more string) string {
		writeFile(t, filepath.Join(dir, "p.yaml"), "rules: [{name: a, then: deny, when: '"+when+"'}]")
		return parseIn(t, dir, "policies: [p.yaml]\n"+inUpstream+more, Overrides{}).Policy.Version
	}
	first := version("true", "")
	equal(t, version("true", "    headers: {X-Key: some-credential} # a comment\n    timeout: 1s\n"), first)
	for _, other := range []string{version("false", ""), version("true", "    allow: 'true'\n"), version("true", "    mode: observe\n")} {
		equal(t, other == first, false)
	}
}
