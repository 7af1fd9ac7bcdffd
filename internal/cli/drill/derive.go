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

// deriver makes up calls to one tool.
type deriver struct {
	tool *config.Tool
	// word fills what nothing constrains. Each tool has its own, so that no tool's
	// write overwrites or deletes another's.
	word   string
	base   any // a JSON object with a member for each variable
	slots  []slot
	scopes []string
	random *rand.Rand
}

func newDeriver(tool *config.Tool, serial int, rules []hint) *deriver {
	d := &deriver{tool: tool, word: fmt.Sprint(name, serial), random: rand.New(rand.NewPCG(1, 1))} //nolint:gosec // so that two drills agree
	d.base = map[string]any{"agent": name, "user": name, "run": name, "args": map[string]any{}}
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
	// A whole goes in before its parts.
	slices.SortStableFunc(d.slots, func(a, b slot) int { return len(a.place) - len(b.place) })
	return d
}

// methodsOf puts those first that a repeat would hurt most.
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

// expressionsOf lists those that read a call to a tool.
func expressionsOf(t *config.Tool) (all []*expr.Expression) {
	conditions := []*expr.Condition{t.When, t.Approval.When}
	templates := []*expr.Template{t.EffectOf, t.Dedupe.Identity, t.Dedupe.Sets}
	sides := []*config.SideCall{t.Approval.Watch, t.Undo}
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
			if templates = append(templates, side.Target); side.Args != nil {
				all = append(all, side.Args.Holes()...)
			}
		}
	}
	for _, template := range templates {
		if template != nil {
			all = append(all, template.Holes()...)
		}
	}
	return all
}

// add takes a hint. A place that only the rules for all tools read is at first left alone.
func (d *deriver) add(h hint, own bool) {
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

// next returns a call. The first has the likeliest value in each place, and later ones
// stray from it at random.
func (d *deriver) next(stray bool) config.Case {
	strays := func() bool { return stray && d.random.IntN(3) == 0 }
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
		if strays() {
			value = choices[d.random.IntN(len(choices))]
		}
		if value != nil {
			values = put(values, s.place, value)
		}
	}
	c := d.caseOf(values)
	c.Caller.Scopes = slices.DeleteFunc(slices.Clone(d.scopes), func(string) bool { return strays() && d.random.IntN(3) == 0 })
	return c
}

func (d *deriver) inBase(p place) (found bool) {
	leaves(d.base, nil, func(at place, _ any) { found = found || len(at) >= len(p) && slices.Equal(at[:len(p)], p) })
	return found
}

var hole = regexp.MustCompile(`\{[^}]*\}|\*`)

func (d *deriver) caseOf(values any) config.Case {
	all, _ := values.(map[string]any)
	texts := map[string]string{}
	c := config.Case{Header: http.Header{}, Effect: call.Write, Method: http.MethodPost, URL: &url.URL{Path: d.tool.Upstream.Mount}}
	query := url.Values{}
	leaves(values, nil, func(p place, value any) {
		text := fmt.Sprint(value)
		if number, ok := value.(float64); ok {
			text = string(encode(number))
		}
		switch texts[strings.Join(p, ".")] = text; {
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

// encode is for values that came from JSON or are as plain.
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
