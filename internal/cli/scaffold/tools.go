package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/config/route"
)

// A config may have 1 MiB and 20,000 keys. These leave room to edit it.
const (
	maxTools     = 5000
	maxToolBytes = 800 << 10
	maxPath      = 2048
)

var (
	// manySegments matches the ways to write a parameter that may hold slashes.
	manySegments = regexp.MustCompile(`\{[+*][^{}]*\}|\{[^{}]*([+*]|\.\.\.)\}|\{[^{}]*=[^{}]*/[^{}]*\}`)
	// oddText matches what a pattern can only hold percent-encoded.
	oddText       = regexp.MustCompile(`[^!-~]+|"|\\|\$$`)
	searchWord    = regexp.MustCompile(`^(search|query|lookup|find|list|get|describe|count|retrieve)$`)
	statementWord = regexp.MustCompile(`^(query|sql|exec|execute|run|eval)$`)
	parameter     = regexp.MustCompile(`\{[^}]*\}`)
	changeWord    = regexp.MustCompile(`^(create|add|save|saved|update|set|delete|remove|replace|run|execute|start|send|cancel|and|or)$`)
)

// tool stands for one operation, or for several that no pattern can tell apart.
type tool struct {
	name      string
	operation operation
	pattern   *route.Pattern
	// segments is the pattern's path. It is nil if the pattern matches more than one
	// operation.
	segments  []string
	keyHeader string
	search    bool
	// guess says why a repeat is taken to make nothing new.
	guess guess.Kind
	undo  string
}

func (a *api) tools(operations []operation) (tools []*tool) {
	taken, alike := names{}, map[string][]*tool{}
	for _, o := range operations {
		t, err := a.tool(o)
		if err != nil {
			a.plan.note("%s was left out: %v", o, err)
			continue
		}
		group := ambiguityKey(t.pattern)
		if i := slices.IndexFunc(alike[group], func(other *tool) bool { return route.Ambiguous(t.pattern, other.pattern) }); i >= 0 {
			a.mergeTools(alike[group][i], t)
			continue
		}
		t.name = taken.unique(t.name)
		tools, alike[group] = append(tools, t), append(alike[group], t)
	}
	a.suggestUndos(tools)
	return tools
}

func (a *api) tool(o operation) (*tool, error) {
	if len(o.path) > maxPath {
		return nil, errors.New("its path is too long")
	}
	segments, exact := matchable(o.path)
	pattern, err := route.Parse(o.method + " /" + strings.Join(segments, "/"))
	if err != nil {
		return nil, err
	}
	id := o.get("operationId").String()
	t := &tool{name: cmp.Or(toolName(id), toolName(strings.ToLower(o.method)+" "+o.path)), operation: o, pattern: pattern}
	if !exact {
		a.plan.note("%s cannot be matched as it is written; %s matches %s, which fits more", o, t.name, pattern)
		return t, nil
	}
	t.segments = segments
	if o.method != http.MethodGet && o.method != http.MethodHead && o.method != http.MethodOptions {
		t.keyHeader = a.keyHeader(o)
	}
	t.search = o.method == "QUERY" || o.method == http.MethodPost && t.keyHeader == "" && isSearch(o)
	if t.keyHeader == "" {
		t.guess = guessAt(o, segments)
	}
	return t, nil
}

// guessAt makes the guess that the gateway would make for a route that is not listed. The
// gateway also checks each call for SQL that writes, which a config line cannot do, so a
// route that may take SQL gets no guess.
func guessAt(o operation, segments []string) guess.Kind {
	path := "/" + parameter.ReplaceAllString(strings.Join(segments, "/"), "1")
	if o.method != http.MethodPost && o.method != http.MethodPatch || o.get("responses", "201") != nil ||
		o.get("requestBody", "content", "application/json-patch+json") != nil || slices.ContainsFunc(words(path), statementWord.MatchString) {
		return guess.None
	}
	return guess.Of(&call.Call{Method: o.method, Path: path})
}

// mergeTools makes t stand for other too, and keeps only the settings that are right for
// both.
func (a *api) mergeTools(t, other *tool) {
	if t.operation.method != other.operation.method { // HEAD beside GET
		if other.operation.method == http.MethodGet {
			t.pattern, t.operation = other.pattern, other.operation
		}
		return
	}
	a.plan.note("%s cannot be told from %s; only the tool %s is listed", other.operation, t.operation, t.name)
	if !strings.EqualFold(t.keyHeader, other.keyHeader) {
		t.keyHeader = ""
	}
	t.segments, t.search, t.guess = nil, t.search && other.search, guess.None
}

// ambiguityKey returns the same key for any two patterns that could be ambiguous, so that
// only those are compared.
func ambiguityKey(pattern *route.Pattern) string {
	_, path, _ := strings.Cut(pattern.String(), " ")
	segments := strings.Split(path, "/")
	for i, s := range segments {
		if decoded, err := url.PathUnescape(s); err == nil {
			s = decoded
		}
		segments[i] = strings.ToLower(strings.ToUpper(s))
		if strings.ContainsAny(s, "{*") {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

// matchable rewrites an OpenAPI path template as the segments of a route pattern. If no
// pattern can say the same, it returns a wider one, and exact is false.
func matchable(path string) (segments []string, exact bool) {
	exact = true
	if at := strings.IndexAny(path, "?#"); at >= 0 {
		path, exact = strings.TrimSuffix(path[:at], "{"), false
	}
	if at := manySegments.FindStringIndex(path); at != nil {
		path = path[:at[0]] + "*"
	}
	taken := names{}
	for s := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if strings.Contains(s, "*") {
			return append(segments, "*"), false
		}
		if name, ok := strings.CutPrefix(s, ":"); ok {
			s = "{" + name + "}"
		}
		first, last := strings.Index(s, "{"), strings.LastIndex(s, "}")
		if first < 0 || last < first {
			segments = append(segments, fixed(s))
			continue
		}
		name := s[first+1 : last]
		exact = exact && !strings.ContainsAny(name, "{}")
		segments = append(segments, fixed(s[:first])+"{"+taken.unique(identifier(name))+"}"+fixed(s[last+1:]))
	}
	return segments, exact
}

func fixed(text string) string {
	return oddText.ReplaceAllStringFunc(text, func(odd string) string { return strings.ReplaceAll(url.PathEscape(odd), "$", "%24") })
}

// isSearch reports whether an operation's id begins with a verb such as list, or its path
// ends in search.
func isSearch(o operation) bool {
	id := o.get("operationId").String()
	name, path := words(id[strings.LastIndexAny(id, "/.")+1:]), words(o.path)
	if o.get("responses", "201") != nil || slices.ContainsFunc(name, changeWord.MatchString) {
		return false
	}
	return len(name) > 0 && searchWord.MatchString(name[0]) || len(path) > 0 && path[len(path)-1] == "search" && !strings.HasSuffix(o.path, "}")
}

// shrinkToFit makes the tools of a very large API fit in a config. It first replaces all
// GETs by one tool, and if that is not enough it leaves out the last tools.
func (a *api) shrinkToFit() {
	if a.toolsFit(func(*upstream, int) {}) {
		return
	}
	a.plan.notes = slices.Insert(a.plan.notes, 0, "the API is too large to list whole, so one tool, all.reads, stands for every GET")
	reads, _ := route.Parse("GET /*") // a valid pattern
	for _, u := range a.plan.upstreams {
		others := slices.DeleteFunc(u.tools, func(t *tool) bool { return t.operation.method == http.MethodGet || t.name == "all.reads" })
		u.tools = slices.Insert(others, 0, &tool{name: "all.reads", pattern: reads})
	}
	a.toolsFit(func(u *upstream, keep int) {
		keep = max(keep, 1)
		if keep == len(u.tools) {
			return
		}
		a.plan.notes = slices.Insert(a.plan.notes, 1, sanitize(fmt.Sprintf("%d operations of %s do not fit in a config and were left out, "+
			"as was every key_header; cut the document down to what agents need. The first is %s", len(u.tools)-keep, u.name, u.tools[keep].operation)))
		u.tools = u.tools[:keep]
		for _, t := range u.tools {
			t.keyHeader, t.guess = "", guess.None // its pattern may fit an operation that is no longer listed
		}
	})
}

// toolsFit reports whether all tools fit in a config. It calls full for each upstream
// whose tools do not, with the number that do.
func (a *api) toolsFit(full func(u *upstream, keep int)) bool {
	count, size, fits := 0, 0, true
	for _, u := range a.plan.upstreams {
		for i, t := range u.tools {
			if t.guess != guess.None { // its dedupe line doubles its number of keys
				count++
			}
			count, size = count+1, size+len(t.yaml())
			if count > maxTools || size > maxToolBytes {
				full(u, i)
				fits = false
				break
			}
		}
	}
	return fits
}
