package httptool

import (
	"errors"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
)

// candidate is a tool whose match fits a request.
type candidate struct {
	tool   *config.Tool
	params map[string]string
}

// candidates are the tools that a request may be for, most specific first. All but the last
// have a condition (`when`). The last has none. It is the upstream's Unlisted if no other fits.
type candidates []candidate

func matching(u *config.Upstream, method string, path route.Path) (found candidates) {
	for start := 0; ; {
		i, params, ok := u.Routes.Find(start, method, path)
		if !ok {
			return append(found, candidate{tool: u.Unlisted})
		}
		found = append(found, candidate{u.Tools[i], params})
		if u.Tools[i].When == nil {
			return found
		}
		start = i + 1
	}
}

// findTools returns the candidates for a request. It also returns an error if an upstream that
// normalizes paths could take this one for another tool.
func findTools(u *config.Upstream, method string, path route.Path) (candidates, error) {
	found := matching(u, method, path)
	if loose := path.Loose(); !loose.Equal(path) {
		for _, other := range matching(u, method, loose) {
			if other.tool != u.Unlisted && !slices.ContainsFunc(found, func(c candidate) bool { return c.tool == other.tool }) {
				return found, errors.New("its path is an unusual spelling of the tool " + other.tool.Name + "; write it as " + other.tool.Match.String())
			}
		}
	}
	return found, nil
}

// readingBody returns a tool whose condition reads the request's body, or nil. For a form, a
// condition on the query counts too, because servers merge a form's fields with the query's.
func (cs candidates) readingBody(isForm bool) (found *config.Tool) {
	for _, c := range cs[:len(cs)-1] {
		if c.tool.When.Reads("args", "body") {
			return c.tool
		}
		if found == nil && isForm && c.tool.When.Reads("query") {
			found = c.tool
		}
	}
	return found
}

// choose returns the most specific tool whose condition holds. If a condition cannot be
// evaluated, or two hold, it returns a problem and the tool that the problem is about. It does not
// fall back to another tool, because that could get the call around a policy.
func (cs candidates) choose(c *call.Call) (candidate, *call.Problem) {
	chosen := cs[len(cs)-1]
	if len(cs) == 1 {
		return chosen, nil
	}
	trial := *c
	v := expr.For(&trial)
	for _, next := range cs[:len(cs)-1] {
		if chosen.tool.When != nil && route.Compare(chosen.tool.Match, next.tool.Match) != 0 {
			break
		}
		trial.Params = next.params
		holds, err := holdsInEverySpelling(next.tool.When, v)
		var p *call.Problem
		switch {
		case err != nil:
			p = call.CannotEvaluate("the condition of the tool "+next.tool.Name, err)
		case holds && chosen.tool.When != nil:
			p = call.Refusef(call.Denied, "This call was not sent, because it fits both the tool %s and the tool %s. "+
				"An operator must make their conditions exclude each other.", chosen.tool.Name, next.tool.Name)
		case holds:
			chosen = next
		}
		if p != nil {
			p.Rule = next.tool.Upstream.Name + "." + next.tool.Name + ".when"
			return next, p
		}
	}
	return chosen, nil
}

// holdsInEverySpelling evaluates a condition for each way in which an upstream may read the path,
// and fails if the results differ.
func holdsInEverySpelling(when *expr.Condition, v *expr.Variables) (bool, error) {
	some, err := when.Any(v)
	if !some {
		return false, err
	}
	all, err := when.All(v)
	if !all && err == nil {
		err = errors.New("it depends on how the path is spelled")
	}
	return all, err
}
