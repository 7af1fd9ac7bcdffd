package pipeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const apiKey = "the-key-of-the-bot-0123456789"

// waiting returns a config under which a call of the tool pay, with apiKey, can be kept waiting.
func waiting(w wait) pt.Config {
	upstream := w.upstream
	if !strings.Contains(upstream, "tools:") {
		upstream += ", tools: {pay: {match: /pay}}"
	}
	return pt.Config{
		URL: "https://tool.example", Name: "api", Auth: "api_keys: {bot: {key: " + apiKey + ", scopes: [pay]}}",
		Upstream: `hold: 30s, headers: {X-Api-Key: the-first-key}, allow: 'agent == "other" || path == "/other" || "pay" in scopes', ` + upstream,
	}
}

// edited replaces text wherever a config has it.
func edited(t *testing.T, c pt.Config, old, replacement string) pt.Config {
	before := c
	for _, part := range []*string{&c.URL, &c.Name, &c.Auth, &c.Upstream} {
		*part = strings.Replace(*part, old, replacement, 1)
	}
	if c == before {
		t.Fatalf("the config has no %q", old)
	}
	return c
}

func TestACallThatWaitedMeetsEveryPartOfTheNewConfig(t *testing.T) {
	for name, w := range waits {
		for what, change := range map[string]struct {
			old, replacement string
			want             call.Outcome
		}{
			"url":                  {"tool.example", "new.example", call.NotRun},
			"credential":           {"the-first-key", "the-second-key", call.NotRun},
			"allow":                {`"pay" in`, `"refund" in`, call.NotRun},
			"its tool's allow":     {"match: /pay", "match: /pay, allow: 'false'", call.NotRun},
			"schema":               {"match: /pay", "match: /pay, schema: {args: {required: [order]}}", call.NotRun},
			"a limit":              {"match: /pay", "match: /pay, limits: [{per: all, window: 1h, max: 1, cost: args.amount}]", call.NotRun},
			"an upstream's limit":  {"hold: 30s", "hold: 30s, limits: [{per: all, window: 1h, max: 1, cost: args.amount}]", call.NotRun},
			"its tool's route":     {"match: /pay", "match: /charge", call.NotRun},
			"its tool's condition": {"match: /pay", "match: /pay, when: 'args.amount < 5'", call.NotRun},
			"its tool is gone":     {"pay: {match: /pay", "charge: {match: /charge", call.NotRun},
			"a closer tool":        {"tools: {", "tools: {big: {match: POST /pay, when: 'args.amount > 5', allow: 'false'}, ", call.NotRun},
			"its key is gone":      {apiKey, apiKey + "0", call.NotRun},
			"its key's agent":      {"bot: {", "intern: {", call.NotRun},
			"its key's scopes":     {"scopes: [pay]", "scopes: [read]", call.NotRun},

			"another tool":  {"tools: {", "tools: {ship: {match: /ship, limits: [{per: all, window: 1h, max: 1}]}, ", call.Done},
			"another key":   {"api_keys: {", "api_keys: {intern: {key: " + apiKey + "0}, ", call.Done},
			"a time-out":    {"hold: 30s", "hold: 40s, timeout: 50s", call.Done},
			"a wider allow": {`agent == "other"`, `agent != "bot"`, call.Done},
		} {
			pt.Run(t, name+"/"+what, waiting(w), func(t *testing.T, g *pt.Gateway) {
				r := pay
				r.Token = apiKey
				begin := w.begin
				if name == "an equal call" {
					begin = behind(r)
				}
				end := begin(g, r)
				g.Reload(edited(t, waiting(w), change.old, change.replacement))
				pt.Equal(t, "the outcome", end().Outcome, change.want)
				g.Tool.WantSent(map[call.Outcome]int{call.NotRun: 1, call.Done: 2}[change.want])
			})
		}
		pt.Run(t, name+"/its upstream is gone", pt.Config{Upstream: "hold: 30s, " + w.upstream}, func(t *testing.T, g *pt.Gateway) {
			end := w.begin(g, pay)
			g.Reload(pt.Config{Name: "renamed", Upstream: "hold: 30s, " + w.upstream})
			pt.Equal(t, "the outcome", end().Outcome, call.NotRun)
			g.Tool.WantSent(1)
		})
	}
}

func TestAnApprovalOutlivesAReload(t *testing.T) {
	before := pt.Config{Upstream: "hold: 30s, tools: {pay: {match: /pay, approval: {}}}"}
	pt.Run(t, "the retry goes to the new URL", before, func(t *testing.T, g *pt.Gateway) {
		answer, _ := g.Begin(pay)
		g.Reload(pt.Config{URL: "https://new.example", Upstream: before.Upstream})
		pt.Equal(t, "the error", g.Decide(g.Approvals(approval.Pending)[0], approval.Approved, ""), nil)
		answer().WantRefused(call.Unavailable)
		g.Do(pay).WantFresh(200)
		pt.Equal(t, "the host", g.Tool.WantSent(1)[0].Attempt.Endpoint.URL.Host, "new.example")
	})
}

func TestAReloadWhileACallIsRead(t *testing.T) {
	moved := pt.Config{URL: "https://new.example"}
	for name, tc := range map[string]struct {
		after  pt.Config
		takes  time.Duration
		queued bool
		want   call.Outcome
	}{
		"a prompt call goes to the old URL": {after: moved, want: call.Done},
		"a prompt call meets a new rule":    {after: pt.Config{Top: denyAll}, want: call.NotRun},
		"a slow body":                       {after: moved, takes: time.Second, want: call.NotRun},
		"a later message of a batch":        {after: moved, queued: true, want: call.NotRun},
	} {
		pt.Run(t, name, pt.Config{}, func(t *testing.T, g *pt.Gateway) {
			r := pay
			r.Parsed.Queued = tc.queued
			r.WhileParsing = func() { g.Reload(tc.after); time.Sleep(tc.takes) }
			pt.Equal(t, "the outcome", g.Do(r).Outcome, tc.want)
			g.Tool.WantSent(map[call.Outcome]int{call.Done: 1}[tc.want])
		})
	}
}
