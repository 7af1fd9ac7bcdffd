package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/cli/cases"
	"github.com/toolgw/toolgw/internal/config"
)

const (
	// name is the agent and the user of the calls that the drill makes up, unless rules need others.
	name         = "drill"
	unlistedName = "drill_unlisted"

	// Up to maxTries calls are made up for one tool. Once one is allowed, at most extraTries more
	// are tried in search of a better one, such as a write or one that needs approval.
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

// testedTool is a tool, the calls that it is drilled with, and what was found.
type testedTool struct {
	id   string
	tool *config.Tool
	// allowed is the best call that gets through to the tool. If there is none it is nil, and
	// refusal says why. asking is the best such call that needs approval, or nil.
	allowed, asking *sample
	refusal         string
	// given are all the user's own cases that get through.
	given    []*sample
	findings map[Question]*Finding
	// doneTwice is set if a retry that was equal to its call had a second effect.
	doneTwice bool
	// variants are the calls whose retries differ. Each is drilled as a tool of its own, which has it as
	// its variant.
	variants []*variant
	variant  *variant
}

// toolsToTest lists each tool, and the unlisted calls of each upstream that allows them.
func toolsToTest(cfg *config.Config, given []config.Case) (tested []*testedTool) {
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
			tested = append(tested, &testedTool{id: u.Name + "." + cmp.Or(t.Name, "*"), tool: t, findings: map[Question]*Finding{}})
		}
	}
	slices.SortFunc(tested, func(a, b *testedTool) int { return cmp.Compare(a.id, b.id) })
	byTool := map[*config.Tool][]config.Case{}
	for _, c := range given {
		_, tool, _ := cases.Judge(cfg, c)
		byTool[tool] = append(byTool[tool], c)
	}
	inParallel(tested, func(i int, s *testedTool) {
		for _, c := range byTool[s.tool] {
			s.offer(cfg, c, true)
		}
		s.search(cfg, newGenerator(s.tool, i+1, rules))
	})
	return tested
}

func asksByRule(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool { return r.Then == config.RequireApproval })
}

// search makes up calls until it has the samples that the stages need.
func (s *testedTool) search(cfg *config.Config, d *generator) {
	mayAsk := s.tool.Approval.Asked || asksByRule(cfg)
	for try, left := 0, maxTries; left > 0; try, left = try+1, left-1 {
		s.offer(cfg, d.next(try > 0), false)
		if s.allowed == nil {
			continue
		}
		if (s.asking != nil || !mayAsk) && (s.tool.EffectOf == nil || s.allowed.call.Effect == call.Write) {
			return
		}
		if !s.tool.Approval.Asked {
			left = min(left, extraTries)
		}
	}
}

// judge decides a call as the gateway would. If it would not reach this tool, judge returns nil and
// the reason.
func (s *testedTool) judge(cfg *config.Config, c config.Case) (*sample, string) {
	read, tool, verdict := cases.Judge(cfg, c)
	switch {
	case verdict.Problem != nil:
		return nil, fmt.Sprintf("%s by %s", verdict.Problem.Code, cmp.Or(verdict.Problem.Rule, "the gateway"))
	case tool != s.tool:
		return nil, "taken for another tool"
	}
	return &sample{Case: c, call: read, asks: verdict.Approval != nil}, ""
}

// offer keeps a call as a sample if it gets through and ranks above the one that is kept.
func (s *testedTool) offer(cfg *config.Config, c config.Case, given bool) {
	c.Steps = nil // the drill makes no earlier calls in a run
	found, refusal := s.judge(cfg, s.withOwnKey(c))
	if found == nil {
		s.refusal = cmp.Or(s.refusal, refusal)
		return
	}
	found.given = given
	if given {
		s.given = append(s.given, found)
	}
	if found.rank() > s.allowed.rank() {
		s.allowed = found
	}
	if found.asks && found.rank() > s.asking.rank() {
		s.asking = found
	}
}

// withOwnKey returns a call with the idempotency key that the drill's agent sends. Most agents send
// none, so it does only if it must or the user's own case does. A case's key keeps its shape, by which
// the gateway knows an SDK's keys, but is changed so that no other tool's case has the same one.
func (s *testedTool) withOwnKey(c config.Case) config.Case {
	key := strings.Trim(cmp.Or(c.Header.Get("Idempotency-Key"), c.Header.Get("X-Idempotency-Key")), `"`)
	switch {
	case uuid.MatchString(key):
		key = uuid.ReplaceAllString(key, newUUID())
	case key != "" && c.Header.Get("X-Stripe-Client-User-Agent") == "":
		key += "-" + s.id
	case key == "" && s.tool.Dedupe.By == config.ByRequiredKey:
		key = newUUID()
	case key == "":
		return c
	}
	c, _ = withField(c, place{"headers", "idempotency-key"}, key)
	c.Header.Del("X-Idempotency-Key")
	return c
}

// rank prefers the user's own calls, and then those for which a duplicate would do most harm.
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
func (s *testedTool) with(cfg *config.Config, from *sample, p place, value any) *sample {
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
func (s *testedTool) changed(cfg *config.Config) (found *sample) {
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
	try(place{"drill_change"}, name)
	if found == nil && s.tool.Upstream.MCP == nil {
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
