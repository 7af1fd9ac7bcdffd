package scaffold

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// reversals are the operations on a new object that may undo its creation, with the best
// first.
var reversals = []struct{ method, suffix string }{
	{http.MethodPost, "/cancel"}, {http.MethodPost, ":cancel"}, {http.MethodPost, "/void"}, {http.MethodDelete, ""},
}

// suggestUndos pairs POST /things with the delete or cancel of /things/{id}. The undo is
// only written as a comment, because a POST may answer with an object that already
// existed, which an undo must not delete.
func (a *api) suggestUndos(tools []*tool) {
	shape := func(method string, segments []string) string {
		return method + " " + placeholder.ReplaceAllString(strings.Join(segments, "/"), "{}")
	}
	byShape := map[string]*tool{}
	for _, t := range tools {
		byShape[shape(t.operation.method, t.segments)] = t
	}
	for _, t := range tools {
		if t.operation.method != http.MethodPost || t.search || len(t.segments) == 0 {
			continue
		}
		// Some APIs end every path in a format: POST /Calls.json, DELETE /Calls/{Sid}.json.
		path, isJSON := strings.CutSuffix(strings.Join(t.segments, "/"), ".json")
		path = strings.TrimSuffix(path, "/create")
		for _, r := range reversals {
			if isJSON {
				r.suffix += ".json"
			}
			other := byShape[shape(r.method, []string{path, "{}" + r.suffix})]
			if other == nil {
				continue
			}
			params := other.pattern.Params()
			if id := a.idOf(t.operation, params[len(params)-1]); id != "" {
				path = placeholder.ReplaceAllStringFunc(path, func(match string) string { return "{{ params." + match[1:len(match)-1] + " }}" })
				t.undo = r.method + " /" + path + "/{{ result." + id + " }}" + r.suffix
			}
			break
		}
	}
}

// idOf returns the field of an operation's answer that supplies a path parameter. It
// guesses id if the answer has no schema, and returns "" if the schema has no such field.
func (a *api) idOf(o operation, param string) string {
	responses := o.get("responses")
	response := a.resolve(cmp.Or(responses.get("201"), responses.get("200"), responses.get("202"), responses.get("2XX")))
	schema := response.get("schema")
	for _, media := range response.get("content").fields() {
		if strings.Contains(media.name, "json") || media.name == "*/*" {
			schema = a.resolve(media.node).get("schema")
		}
	}
	properties := a.properties(schema, map[*node]bool{})
	if properties == nil && !a.resolve(schema).get("items").is(objectKind) {
		return "id"
	}
	if id := idAmong(properties, param); id != "" {
		return id
	}
	for _, wrapper := range properties {
		if (wrapper.name == "data" || len(properties) == 1) && wrapper.name == identifier(wrapper.name) {
			if id := idAmong(a.properties(wrapper.node, map[*node]bool{}), param); id != "" {
				return wrapper.name + "." + id
			}
		}
	}
	return ""
}

// idAmong returns the property that holds a parameter's value. For the parameter
// issue_number it tries issue_number, then number, then id.
func idAmong(properties []member, param string) string {
	parts := words(param)
	for _, want := range []string{strings.Join(parts, ""), parts[len(parts)-1], "id"} {
		i := slices.IndexFunc(properties, func(m member) bool { return strings.EqualFold(strings.ReplaceAll(m.name, "_", ""), want) })
		if i >= 0 && properties[i].name == identifier(properties[i].name) {
			return properties[i].name
		}
	}
	return ""
}

func (a *api) properties(schema *node, seen map[*node]bool) []member {
	schema = a.resolve(schema)
	if schema == nil || seen[schema] || len(seen) > maxHops {
		return nil
	}
	seen[schema] = true
	all := slices.Clone(schema.get("properties").fields())
	for _, combination := range []string{"allOf", "oneOf", "anyOf"} {
		for _, part := range schema.get(combination).items() {
			all = append(all, a.properties(part.node, seen)...)
		}
	}
	return all
}
