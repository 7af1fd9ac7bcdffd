package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

// launchesInBrief puts each launch and each place where it went live on a line.
func launchesInBrief(launches []recovery.Launch) string {
	var lines []string
	for _, l := range launches {
		lines = append(lines, fmt.Sprintf("%d %s: %s; fenced by %d, %d refused", l.Number, l.Agent, l.Counts(), l.FencedBy, l.FencedCalls))
		for _, live := range l.Live {
			lines = append(lines, strings.TrimSpace(fmt.Sprint("call ", live.Position, " ", live.Decision, ", against launch ", live.EarlierLaunch, " ", live.Differences, " ", live.Note)))
		}
	}
	return strings.Join(lines, "\n")
}

func TestRunsShowExplainsEachLaunch(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: `retries: 0, hold: 1ms`})
		in := func(launch string, more ...string) []string {
			return append(more, "Toolgw-Run: r", "Toolgw-Launch: "+launch)
		}
		begin := func(launch, clock string) {
			tool.Answer(modelStream(false, "Pay."))
			g.Call("POST", "/v1/chat/completions", modelPrompt("big", "It is "+clock), in(launch)...)
			tool.Answer(rig.Created)
			g.Call("GET", "/claims/1", "", in(launch)...)
		}
		const payout = `{"memo":"Claim 1","password":"hunter2hunter2"}`

		begin("a", "10:15")
		tool.Answer(rig.JSON(429, `{}`))
		g.Call("POST", "/payouts", `{"memo":"a first try"}`, in("a")...)
		tool.Answer(rig.Created)
		paid := g.Call("POST", "/payouts", payout, in("a")...).WantFresh(201)
		// Another agent's launch with the same id is no part of this one's path.
		g.Call("GET", "/claims/1", "", in("a", rig.As("auditor"))...).WantFresh(200)

		begin("b", "11:20")
		g.Call("POST", "/payouts", `{"memo":"For claim 1.\u001b[2J","password":"hunter3hunter3"}`, in("b")...).WantProblem(409, "diverged")
		g.Call("GET", "/claims/1", "", in("a")...).WantProblem(403, "revoked")

		begin("c", "12:25")
		g.Call("POST", "/payouts", payout, in("c")...).WantReplayOf(paid)
		g.Call("POST", "/v1/traces/ingest", `{"data":[{"object":"trace"}]}`, in("c")...).WantFresh(201)
		g.Call("POST", "/letters", `{}`, in("c")...).WantFresh(201)
		g.Call("POST", "/close", `{}`, in("c")...).WantFresh(201)

		const want = `1 bot: 0 replayed, 4 sent, 1 not sent; tokens: 100 in, 7 out; fenced by 3, 1 refused
2 auditor: 0 replayed, 1 sent; fenced by 0, 0 refused
3 bot: 2 replayed, 0 sent, 1 not sent; fenced by 4, 0 refused
call 3 diverged, against launch 1 [{args.memo "Claim 1" "For claim 1.\u001b[2J"}]
4 bot: 3 replayed, 2 sent; fenced by 0, 0 refused
call 4 sent, against launch 0 [] No earlier launch had come further.`
		rig.Equal(t, "the launches", launchesInBrief(rig.Rows[recovery.Launch](g, "runs", "show", "r", "--launches")), want)

		var file recovery.CaseFile
		line, _, _ := strings.Cut(g.Run("runs", "export", "r"), "\n")
		if err := json.Unmarshal([]byte(line), &file); err != nil {
			t.Fatal(err)
		}
		rig.Equal(t, "the launches of the case file", launchesInBrief(file.Launches), want)

		var steps []string
		for _, s := range rig.Rows[recovery.JournalStep](g, "runs", "show", "r") {
			if s.Agent == "bot" && s.Decision != "revoked" {
				steps = append(steps, fmt.Sprint(s.Path, " ", s.LaunchNumber, s.ReplayedIn, s.Duplicates, s.Live != nil))
			}
		}
		rig.Equal(t, "the steps", strings.Join(steps, "|"), "/v1/chat/completions 1 [3 4] 0 false|/claims/1 1 [3 4] 0 false|/payouts 1 [] 0 false|"+
			"/payouts 1 [4] 0 false|/payouts 3 [] 0 true|/letters 4 [] 0 true|/close 4 [] 0 false")

		text := g.Run("runs", "show", "r")
		wantText(t, "runs show", text, "Launch 3 (b) of bot", "by launch 3, with 1 call refused", "compared with "+paid.CallID(), "args.memo", `was "Claim 1"`, "3, 4", "Left out: 1 trace upload.")
		if strings.Contains(text+line, "hunter") || strings.Contains(text, "\x1b") {
			t.Errorf("a secret or an escape is shown:\n%s", text)
		}
		rig.Equal(t, "the tokens of the report", rig.Rows[recovery.RunFigures](g, "runs", "report")[0].InputTokens, 100)

		// The differences quote calls that the policy may keep from an agent.
		request := g.Request(t.Context(), "GET", "", "", rig.As("auditor"))
		request.URL.Path = "/_toolgw/run/r"
		if own := rig.Send(t, request).Body; !strings.Contains(own, "/claims/1") || strings.Contains(own, "memo") {
			t.Errorf("the auditor reads %s", own)
		}
	})
}

func TestRunsShowComparesCallsOverMCP(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		server := rig.NewMCPServer(t, era, nil)
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, hold: 1ms"})
		for _, launch := range []string{"a", "b"} {
			agent := rig.Connect(t, g.URL+"/api", era, nil, "Toolgw-Run: r", "Toolgw-Launch: "+launch)
			agent.Call("status", rig.Args{"order": 17})
			agent.Call("refund", rig.Args{"order": 17, "memo": launch})
		}
		rig.Equal(t, "refunds", len(server.Calls("refund")), 1)
		launches := rig.Rows[recovery.Launch](g, "runs", "show", "r", "--launches")
		wantText(t, "the launches", launchesInBrief(launches), "2 bot: 1 replayed, 0 sent, 1 not sent", `call 2 diverged, against launch 1 [{args.memo "a" "b"}]`)
	})
}

func TestRunsShowKeepsManyLaunchesShort(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	for n := range 103 {
		g.Call("GET", "/claims/1", "", "Toolgw-Run: r", "Toolgw-Launch: "+strconv.Itoa(n))
	}
	launches := rig.Rows[recovery.Launch](g, "runs", "show", "r", "--launches")
	rig.Equal(t, "the launches", fmt.Sprint(len(launches), launches[0].Number, launches[len(launches)-1].Replayed), "100 4 1")
	rig.Equal(t, "the steps", len(rig.Rows[recovery.JournalStep](g, "runs", "show", "r")), 1)
	wantText(t, "runs show", g.Run("runs", "show", "r"), "The launches before launch 4 are left out.", "2, 3, 4 and 99 more")
}

func TestRunsShowSaysHowALaunchEnded(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: "proxy: {others: deny}"})
	for _, command := range [][]string{{"--", "sh", "-c", "exit 7"}, {"--no-replay", "--", "sh", "-c", "kill -9 $$"}} {
		if _, err := g.Try(append([]string{"run", "--run", "r", "--agent", "bot"}, command...)...); err == nil {
			t.Errorf("%v has succeeded", command)
		}
	}
	wantText(t, "runs show", g.Run("runs", "show", "r"), "running sh", "exit status 7", "with no replay", "killed by SIGKILL", "no calls")
	wantText(t, "the case file", g.Run("runs", "export", "r"), `"exit":{"status":7}`)
}
