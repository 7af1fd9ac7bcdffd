package drill

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// slot is a place in a call and the values to try there. nil leaves the place alone.
type slot hint

// generator makes up calls to one tool.
type generator struct {
	tool *config.Tool
	// word is the value for any text that no schema or rule constrains. Each tool has its own, so
	// that the gateway never sees one tool's write as overwriting or deleting another's.
	word   string
	base   any // a JSON object with a member for each variable
	slots  []slot
	scopes []string
	random *rand.Rand
}

func newGenerator(tool *config.Tool, serial int, rules []hint) *generator {
	d := &generator{tool: tool, word: fmt.Sprint(name, serial), random: rand.New(rand.NewPCG(1, 1))} //nolint:gosec // a fixed seed makes two drills of a config agree
	// Each tool has a run of its own. A run that waits for one tool's approval remembers all its steps,
	// which would hide another tool's short window.
	d.base = map[string]any{"agent": name, "user": name, "run": d.word, "args": map[string]any{}}
	if tool.ArgsSchema != nil {
		d.base = put(d.base, place{"args"}, (&examples{word: d.word}).of(tool.ArgsSchema.Compiled()))
	}
	if tool.Upstream.MCP == nil {
		d.add(hint{place{"method"}, methodsOf(tool)}, true)
	}
	for _, e := range expressionsOf(tool) {
		for _, h := range hintsOf(e.String(), true) {
			d.add(h, true)
		}
	}
	for _, h := range rules {
		d.add(h, false)
	}
	// Shorter places come first, so that setting args.order does not wipe out args.order.id.
	slices.SortStableFunc(d.slots, func(a, b slot) int { return len(a.place) - len(b.place) })
	return d
}

// methodsOf returns the HTTP methods that a tool matches. Those for which a duplicate would do most
// harm come first.
func methodsOf(tool *config.Tool) (methods []any) {
	listed := []string{http.MethodPost, http.MethodGet}
	if tool.Match != nil {
		if text, _, ok := strings.Cut(tool.Match.String(), " "); ok && text != "*" {
			listed = strings.Split(strings.ToUpper(text), "|")
		}
	}
	order := []string{http.MethodGet, http.MethodPut, http.MethodDelete, http.MethodPatch, http.MethodPost}
	slices.SortStableFunc(listed, func(a, b string) int { return slices.Index(order, b) - slices.Index(order, a) })
	for _, method := range listed {
		methods = append(methods, method)
	}
	return methods
}

// expressionsOf returns all the expressions in a tool's settings that read the call.
func expressionsOf(t *config.Tool) (all []*expr.Expression) {
	conditions := []*expr.Condition{t.When, t.Approval.When}
	templates := []*expr.Template{t.EffectOf, t.Dedupe.Identity, t.Dedupe.Sets}
	var sides []*config.SideCall
	if t.Undo != nil {
		sides = append(sides, &t.Undo.SideCall, t.Undo.Before)
	}
	if t.Approval.Watch != nil {
		sides = append(sides, &t.Approval.Watch.SideCall)
	}
	for _, allow := range t.Allow {
		all = append(all, allow.Expression)
	}
	if t.Verify != nil {
		conditions, sides = append(conditions, t.Verify.Done), append(sides, &t.Verify.SideCall)
	}
	for _, condition := range conditions {
		if condition != nil {
			all = append(all, condition.Expression)
		}
	}
	for _, side := range sides {
		if side != nil {
			templates = append(templates, side.Target)
			if side.Args != nil {
				all = append(all, side.Args.Expressions()...)
			}
		}
	}
	for _, template := range templates {
		if template != nil {
			all = append(all, template.Expressions()...)
		}
	}
	return all
}

// add adds a hint's values to the slot for its place. own is set if the hint comes from the tool's
// own settings. A place that only the global rules read is left alone in the first call.
func (d *generator) add(h hint, own bool) {
	if h.place[0] == "scopes" {
		if len(h.values) > 0 {
			d.scopes = append(d.scopes, fmt.Sprint(h.values[0]))
		}
		return
	}
	i := slices.IndexFunc(d.slots, func(s slot) bool { return slices.Equal(s.place, h.place) })
	if i < 0 {
		i, d.slots = len(d.slots), append(d.slots, slot{place: h.place})
		if !own {
			d.slots[i].values = []any{nil}
		}
	}
	for _, value := range h.values {
		if !slices.Contains(d.slots[i].values, value) {
			d.slots[i].values = append(d.slots[i].values, value)
		}
	}
}

// next returns a call. The first has the likeliest value in each place, and later ones, for which vary
// is set, have other values in about a third of the places.
func (d *generator) next(vary bool) config.Case {
	varies := func() bool { return vary && d.random.IntN(3) == 0 }
	values := d.base
	for _, s := range d.slots {
		choices := slices.Clip(s.values)
		switch {
		case len(s.place) == 1:
			choices = append(choices, nil)
		case d.tool.ArgsSchema != nil && d.inBase(s.place):
			choices = append(choices, nil, d.word, 1.0)
		default:
			choices = append(choices, d.word, 1.0, true, nil)
		}
		value := choices[0]
		if varies() {
			value = choices[d.random.IntN(len(choices))]
		}
		if value != nil {
			values = put(values, s.place, value)
		}
	}
	c := d.caseOf(values)
	c.Caller.Scopes = slices.DeleteFunc(slices.Clone(d.scopes), func(string) bool { return varies() && d.random.IntN(3) == 0 })
	return c
}

func (d *generator) inBase(p place) (found bool) {
	leaves(d.base, nil, func(at place, _ any) { found = found || len(at) >= len(p) && slices.Equal(at[:len(p)], p) })
	return found
}

var hole = regexp.MustCompile(`\{[^}]*\}|\*`)

func (d *generator) caseOf(values any) config.Case {
	all, _ := values.(map[string]any)
	texts := map[string]string{}
	c := config.Case{Upstream: d.tool.Upstream, Header: http.Header{}, Effect: call.Write, Method: http.MethodPost, URL: &url.URL{Path: d.tool.Upstream.Mount}}
	query := url.Values{}
	leaves(values, nil, func(p place, value any) {
		text := asText(value)
		texts[strings.Join(p, ".")] = text
		switch {
		case len(p) == 2 && p[0] == "query":
			query.Set(p[1], text)
		case len(p) == 2 && p[0] == "headers":
			c.Header.Set(p[1], text)
		}
	})
	c.Caller = call.Caller{Agent: texts["agent"], User: texts["user"], Run: texts["run"]}
	if all["claims"] != nil {
		c.Caller.Claims = encode(all["claims"])
	}
	if d.tool.Upstream.MCP != nil {
		c.Tool, c.Body = cmp.Or(d.tool.Name, unlistedName), encode(all["args"])
		return c
	}
	path := "/" + unlistedName
	if d.tool.Match != nil {
		words := strings.Fields(d.tool.Match.String())
		path = hole.ReplaceAllStringFunc(words[len(words)-1], func(text string) string {
			return cmp.Or(texts["params."+strings.Trim(text, "{.}")], d.word)
		})
	}
	if strings.HasPrefix(texts["path"], "/") {
		path = texts["path"]
	}
	c.Method, c.URL.Path, c.URL.RawQuery = cmp.Or(texts["method"], c.Method), c.URL.Path+path, query.Encode()
	if body := encode(all["args"]); c.Method != http.MethodGet || string(body) != "{}" {
		c.Body = body
		c.Header.Set("Content-Type", "application/json")
	}
	return c
}

// encode returns a value as JSON. It is only for simple values, for which that cannot fail.
func encode[T any](value T) []byte {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return text
}

// decode returns nil for what is not JSON.
func decode(text []byte) (value any) {
	if json.Unmarshal(text, &value) != nil {
		return nil
	}
	return value
}
