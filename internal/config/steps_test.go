package config

import "testing"

func TestMistakesWithRunAndSteps(t *testing.T) {
	const elsewhere = "only allow, a rule's when and approval.when can read it"
	for keys, want := range map[string]string{
		`run: claims`:            "would put every call in one run",
		`run: "{{ run }}"`:       "cannot read run or effect",
		`run: "{{ params.id }}"`: "has no {id}",

		`run: "{{ size(steps) }}"`:                                    elsewhere,
		`when: size(steps) > 0`:                                       elsewhere,
		`failed_when: size(steps) > 0`:                                elsewhere,
		`lock: "{{ size(steps) }}"`:                                   elsewhere,
		`limits: [{max: 1, window: 1h, per: run, cost: size(steps)}]`: elsewhere,
		`allow: 'steps.exists(s, s.reslut.ok)'`:                       "undefined field 'reslut'",
		`allow: 'steps.exists(s, s.tool == 1)'`:                       "no matching overload",
	} {
		wantError(t, t.TempDir(), "auth: {}\nupstreams: {api: {url: 'https://api.test', tools: {pay: {match: POST /pay, "+keys+"}}}}", Overrides{}, want)
	}
}
