package config

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// alwaysListed are the methods that belong to the listed tools, since only their calls make tasks.
var alwaysListed = []string{"tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"}

// completes gives, for each kind of reference in a completion/complete, the method whose argument
// is being completed.
var completes = map[string]string{"ref/prompt": "prompts/get", "ref/resource": "resources/read"}

// AllowsMethod reports whether an MCP method other than tools/call is listed, or need not be.
// params are those of the request, and may be nil.
func (u *Upstream) AllowsMethod(method string, params []byte) bool {
	if !u.DenyUnlisted || slices.Contains(alwaysListed, method) {
		return true
	}
	for _, listed := range u.MCP.Methods {
		if prefix, isPattern := strings.CutSuffix(listed, "*"); method == listed || isPattern && strings.HasPrefix(method, prefix) {
			return true
		}
	}
	var completion struct {
		Ref struct {
			Type string `json:"type"`
		} `json:"ref"`
	}
	if method != "completion/complete" || json.Unmarshal(params, &completion, json.MatchCaseInsensitiveNames(true)) != nil {
		return false
	}
	of, known := completes[completion.Ref.Type]
	return known && u.AllowsMethod(of, nil)
}

// listedMethods builds an upstream's key methods.
func listedMethods(r *report, u *Upstream, f list[string]) (methods []string) {
	if !u.DenyUnlisted {
		r.failIfSet("applies only where what is not listed is denied; remove it, or add tools", f.origin)
	}
	for _, entry := range f.value {
		name := strings.TrimSuffix(entry.value, "/*")
		switch {
		case strings.ContainsAny(name, "* ") || name == "":
			r.fail(entry.origin, "must be a method, such as resources/read, or end in /*, such as resources/*")
		case entry.value == "resources" || entry.value == "prompts":
			r.fail(entry.origin, "is not a method; write %s/*", name)
		case name == "tools" || name == "tools/call":
			r.fail(entry.origin, "allows no tool; list the tool under tools, or set unlisted: allow")
		}
		methods = append(methods, entry.value)
	}
	return methods
}
