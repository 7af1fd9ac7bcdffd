package expr

import (
	"slices"
	"strings"
	"testing"
)

func TestWhichStepsAConditionReads(t *testing.T) {
	const every = "a b c"
	for source, want := range map[string]struct {
		tools   string
		content bool
	}{
		`agent == "a"`:                                                         {"", false},
		`steps.exists(s, s.tool == "a")`:                                       {"a", false},
		`steps.exists(s, s.result.ok && "a" == s.tool)`:                        {"a", true},
		`steps.exists(s, s.tool == "a" || s.tool in ["b"])`:                    {"a b", false},
		`steps.filter(s, s.tool == "a").map(t, t.?args).size() > 1`:            {"a", true},
		`steps.exists_one(s, s.tool == "a") && steps.exists(t, t.tool == "b")`: {"a b", false},
		`steps.exists(s, s.tool == "a" || s.agent == "x")`:                     {every, false},
		`steps.exists(s, s.tool != "a")`:                                       {every, false},
		`steps.exists(s, !(s.tool == "a"))`:                                    {every, false},
		`steps.exists(s, s.tool == tool)`:                                      {every, false},
		`steps.exists(s, s.tool in ["a", tool])`:                               {every, false},
		`steps.exists(s, args.tool == "a")`:                                    {every, false},
		`steps.all(s, s.tool == "a")`:                                          {every, false},
		`steps.map(s, s.tool == "a") == [true]`:                                {every, false},
		`steps.exists(s, s.tool == "a") && size(steps) < 9`:                    {every, false},
		`steps.exists(s, s.tool == "a" && steps[0].params.id == "1")`:          {every, true},
	} {
		condition, err := CompilePolicy(source, BeforeSending)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		use := condition.Steps()
		tools := strings.Join(slices.DeleteFunc(strings.Fields(every), func(tool string) bool { return !use.Covers(tool) }), " ")
		if tools != want.tools || use.Content != want.content {
			t.Errorf("%s: reads the steps of %q, with content %t; want %+v", source, tools, use.Content, want)
		}
	}
}
