package drill

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/cli/cases"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	// name is drill's agent, user and run, unless the config wants others.
	name         = "drill"
	unlistedName = "drill_unlisted"

	// maxTries bounds the calls made up for one tool, and extraTries those made in
	// search of a better one once one gets through.
	maxTries   = 600
	extraTries = 60
)

// sample is a call that the config lets through, perhaps after an approval.
type sample struct {
	config.Case
	call  *call.Call // as the gateway reads it
	asks  bool       // it needs approval
	given bool       // it is from a table of cases
}

// subject is a tool, the calls that it is drilled with, and what was found.
type subject struct {
	id   string
	tool *config.Tool
	// plain is nil if no call gets through, and refusal then says why. asking is nil if
	// none that was found needs approval.
	plain, asking *sample
	refusal       string
	findings      map[Question]*Finding
}

// subjectsOf lists each tool, and the unlisted calls of each upstream that allows them.
func subjectsOf(cfg *config.Config, given []config.Case) (subjects []*subject) {
	var rules []hint
	for _, rule := range cfg.Rules {
		rules = append(rules, hintsOf(rule.When.String(), !rule.Then.Refuses())...)
	}
	for _, u := range cfg.Upstreams {
		tools := u.Tools
		if !u.DenyUnlisted && !u.Merged() {
			tools = append(slices.Clip(tools), u.Unlisted)
		}
		for _, t := range tools {
			subjects = append(subjects, &subject{id: u.Name + "." + cmp.Or(t.Name, "*"), tool: t, findings: map[Question]*Finding{}})
		}
	}
	slices.SortFunc(subjects, func(a, b *subject) int { return cmp.Compare(a.id, b.id) })
	byTool := map[*config.Tool][]config.Case{}
	for _, c := range given {
		_, tool, _ := cases.Judge(cfg, c)
		byTool[tool] = append(byTool[tool], c)
	}
	together(subjects, func(i int, s *subject) {
		for _, c := range byTool[s.tool] {
			s.offer(cfg, c, true)
		}
		s.search(cfg, newDeriver(s.tool, i+1, rules))
	})
	return subjects
}

func asksByRule(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool { return r.Then == config.RequireApproval })
}

func (s *subject) search(cfg *config.Config, d *deriver) {
	mayAsk := s.tool.Approval.Asked || asksByRule(cfg)
	for try, left := 0, maxTries; left > 0; try, left = try+1, left-1 {
		s.offer(cfg, d.next(try > 0), false)
		if s.plain == nil {
			continue
		}
		if (s.asking != nil || !mayAsk) && (s.tool.EffectOf == nil || s.plain.call.Effect == call.Write) {
			return
		}
		if !s.tool.Approval.Asked {
			left = min(left, extraTries)
		}
	}
}

// judge returns nil, and why, for a call that does not get through to the tool.
func (s *subject) judge(cfg *config.Config, c config.Case) (*sample, string) {
	read, tool, verdict := cases.Judge(cfg, c)
	switch {
	case verdict.Problem != nil:
		return nil, fmt.Sprintf("%s by %s", verdict.Problem.Code, cmp.Or(verdict.Problem.Rule, "the gateway"))
	case tool != s.tool:
		return nil, "taken for another tool"
	}
	return &sample{Case: c, call: read, asks: verdict.Approval != nil}, ""
}

func (s *subject) offer(cfg *config.Config, c config.Case, given bool) {
	found, refusal := s.judge(cfg, c)
	if found == nil {
		s.refusal = cmp.Or(s.refusal, refusal)
		return
	}
	if found.given = given; found.rank() > s.plain.rank() {
		s.plain = found
	}
	if found.asks && found.rank() > s.asking.rank() {
		s.asking = found
	}
}

// rank prefers the user's own calls, and then those that a repeat would hurt most.
func (s *sample) rank() int {
	if s == nil {
		return -1
	}
	rank := slices.Index([]call.Effect{call.Read, call.Idempotent, call.Write}, s.call.Effect)
	if s.given {
		rank += 3
	}
	return rank
}

// with returns the sample with another value in its arguments, or nil if the config
// would refuse that or its body is not a JSON object.
func (s *subject) with(cfg *config.Config, from *sample, p place, value any) *sample {
	args := decode(from.Body)
	if _, ok := args.(map[string]any); !ok {
		return nil
	}
	c := from.Case
	c.Body = encode(put(args, p, value))
	changed, _ := s.judge(cfg, c)
	return changed
}

// changed returns a call with other content that needs approval too, or nil.
func (s *subject) changed(cfg *config.Config) (found *sample) {
	try := func(p place, value any) {
		if found == nil {
			if other := s.with(cfg, s.asking, p, value); other != nil && other.asks {
				found = other
			}
		}
	}
	leaves(decode(s.asking.Body), nil, func(p place, value any) {
		switch v := value.(type) {
		case float64:
			try(p, v+1)
			try(p, v-1)
		case string:
			try(p, v+"x")
		}
	})
	if try(place{"drill_change"}, name); found == nil && s.tool.Upstream.MCP == nil {
		c, u := s.asking.Case, *s.asking.URL
		query := u.Query()
		query.Set("drill_change", name)
		u.RawQuery, c.URL = query.Encode(), &u
		if other, _ := s.judge(cfg, c); other != nil && other.asks {
			found = other
		}
	}
	return found
}
