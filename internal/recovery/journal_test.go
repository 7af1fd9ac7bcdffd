package recovery_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// chart is the reviewer's call. Its path, query, arguments and answer each hold a fact of their own.
var chart = pt.Request{Target: "POST /charts/kim?ward=east", Body: `{"part":"knee"}`, Agent: "reviewer", Run: "r"}

func asAgent(agent string) *call.Call {
	return &call.Call{Run: "r", Caller: call.Caller{Issuer: "toolgw", Agent: agent, Run: "r"}}
}

// seen reads the run's journal, and returns the facts of chart that its only step shows.
func seen(t *testing.T, runs *recovery.Runs, c *call.Call) string {
	t.Helper()
	var out bytes.Buffer
	var journal recovery.Journal
	if problem := runs.ReadJournal(t.Context(), &out, c, ""); problem != nil {
		t.Fatal(problem)
	}
	if err := json.Unmarshal(out.Bytes(), &journal); err != nil || len(journal.Steps) != 1 || journal.Steps[0].Outcome != call.Done {
		t.Fatalf("want one done step; got %v and %s", err, &out)
	}
	var facts []string
	for _, fact := range []string{"/kim", "east", "knee", "torn"} {
		if strings.Contains(out.String(), fact) {
			facts = append(facts, fact)
		}
	}
	pt.Equal(t, "withheld", journal.Steps[0].Withheld, len(facts) < 4)
	return strings.Join(facts, " ")
}

const everything, onlyTheCall, nothing = "/kim east knee torn", "/kim east knee", ""

func tool(more string) pt.Config {
	return pt.Config{Upstream: `tools: {chart: {match: "POST /charts/{patient}", ` + more + `}}`}
}

func rule(text string) pt.Config {
	return pt.Config{Upstream: tool("").Upstream, Top: "rules: [{name: r, " + text + "}]"}
}

func TestAnotherAgentsStepIsShownByThePolicyNowInForce(t *testing.T) {
	for name, c := range map[string]struct {
		now pt.Config
		// masked is a redact path at the time of the call.
		masked string
		want   string
	}{
		"no policy":                 {now: tool(""), want: everything},
		"allow":                     {now: tool(`allow: 'agent != "payer"'`), want: nothing},
		"a scope":                   {now: tool(`allow: '"charts" in scopes'`), want: nothing},
		"a user":                    {now: tool(`allow: 'user == params.patient'`), want: nothing},
		"an allow that holds":       {now: tool(`allow: 'params.patient == "kim" && query.ward == "east" && args.part == "knee"'`), want: everything},
		"an allow on headers":       {now: tool(`allow: '!("x-secret" in headers)'`), want: nothing},
		"a rule on the arguments":   {now: rule(`when: 'args.part == "knee"', then: deny`), want: nothing},
		"a rule on other arguments": {now: rule(`when: 'args.part == "hip"', then: deny`), want: everything},
		"a rule on a masked value":  {now: rule(`when: 'args.part == "knee"', then: deny`), masked: "args.part", want: nothing},
		"a halt rule":               {now: rule(`when: 'agent == "payer"', then: halt`), want: nothing},
		"an approval":               {now: tool(`approval: {}`), want: nothing},
		"a result rule":             {now: rule(`stage: result, when: 'result.finding == "torn"', then: halt`), want: onlyTheCall},
		"another result rule":       {now: rule(`stage: result, when: 'result.finding == "fine"', then: deny`), want: everything},
		"a masked result":           {now: rule(`stage: result, when: 'result.finding == "torn"', then: deny`), masked: "result.finding", want: onlyTheCall},
		"a renamed tool":            {now: pt.Config{Upstream: `tools: {file: {match: "POST /charts/*", allow: "false"}}`}, want: nothing},
		"a tool with a condition": {now: pt.Config{Upstream: `tools: {chart: {match: "POST /charts/*"},
			knees: {match: "POST /charts/*", when: 'args.part == "knee"', allow: "false"}}`}, want: nothing},
		"observe mode": {now: pt.Config{Upstream: `mode: observe, allow: "false"`}, want: everything},
	} {
		pt.Run(t, name, tool("redact: ["+c.masked+"]"), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.JSON(200, `{"finding":"torn"}`))
			g.Do(chart).WantFresh(200)
			g.Reload(c.now)
			// The second read would be refused if the first had halted the run.
			for range 2 {
				pt.Equal(t, "what the payer sees", seen(t, recovery.New(g.Pipeline()), asAgent("payer")), c.want)
			}
			pt.Equal(t, "requests for approval", len(g.Approvals(approval.Pending)), 0)
			g.Tool.WantSent(1)
		})
	}
}

func TestWhoseStepItIs(t *testing.T) {
	begin := func(g *pt.Gateway, r pt.Request) (*recovery.Runs, *call.Call) {
		g.Tool.Answer(pt.JSON(200, `{"finding":"torn"}`))
		reviewer := asAgent("reviewer")
		reviewer.Caller.Issuer = g.Record(g.Do(r).WantFresh(200)).Issuer
		return recovery.New(g.Pipeline()), reviewer
	}
	pt.Run(t, "the same agent for another user", tool(`allow: 'user == "ann"'`), func(t *testing.T, g *pt.Gateway) {
		forAnn := chart
		forAnn.User = "ann"
		runs, reviewer := begin(g, forAnn)
		for user, want := range map[string]string{"ann": everything, "bob": nothing} {
			reviewer.Caller.User = user
			pt.Equal(t, "what it sees for "+user, seen(t, runs, reviewer), want)
		}
	})
	pt.Run(t, "an answer to a forwarded credential", tool(""), func(t *testing.T, g *pt.Gateway) {
		forwarding := chart
		forwarding.Header = http.Header{"X-Api-Key": {"key-1"}}
		runs, reviewer := begin(g, forwarding)
		for _, c := range []*call.Call{reviewer, asAgent("payer")} {
			pt.Equal(t, "what is seen with no key", seen(t, runs, c), nothing)
			for key, want := range map[string]string{"key-1": everything, "key-2": nothing} {
				c.Header = http.Header{"X-Api-Key": {key}}
				pt.Equal(t, "what is seen with "+key, seen(t, runs, c), want)
			}
		}
	})
	pt.Run(t, "its own step loses its result only to a sure refusal", tool(""), func(t *testing.T, g *pt.Gateway) {
		_, reviewer := begin(g, chart)
		for allow, want := range map[string]string{`'"x-team" in headers'`: everything, `'"charts" in scopes'`: onlyTheCall} {
			g.Reload(tool("approval: {}, allow: " + allow))
			pt.Equal(t, "what it sees under "+allow, seen(t, recovery.New(g.Pipeline()), reviewer), want)
		}
	})
	pt.Run(t, "a revoked tool", tool(""), func(t *testing.T, g *pt.Gateway) {
		runs, reviewer := begin(g, chart)
		g.Revoke("tool", "api.chart")
		pt.Equal(t, "what the reviewer sees", seen(t, runs, reviewer), onlyTheCall)
		pt.Equal(t, "what the payer sees", seen(t, runs, asAgent("payer")), nothing)
	})
	pt.Run(t, "a tool that is no longer listed", tool(""), func(t *testing.T, g *pt.Gateway) {
		begin(g, chart)
		g.Reload(pt.Config{})
		g.Pipeline().Config.Upstream("api").DenyUnlisted = true
		pt.Equal(t, "what the payer sees", seen(t, recovery.New(g.Pipeline()), asAgent("payer")), nothing)
	})
}
