package test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

func scrapeMetrics(t *testing.T, g *rig.Gateway) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, g.AdminURL+"/metrics", nil)
	if err != nil {
		t.Fatal(err)
	}
	return rig.Send(t, request).WantFresh(http.StatusOK).Body
}

// awaitMetrics scrapes the gateway until each of these lines has appeared, and returns the
// last scrape.
func awaitMetrics(t *testing.T, g *rig.Gateway, lines ...string) (scrape string) {
	t.Helper()
	for _, line := range lines {
		rig.Until(t, "a scrape has "+line, func() bool {
			scrape = scrapeMetrics(t, g)
			return strings.Contains(scrape, "\n"+line+"\n")
		})
	}
	return scrape
}

func TestMetrics(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: `unlisted: allow, hold: 0s, breaker: {failures: 1, cooldown: 10m},
			tools: {refund: {match: POST /refunds}, wipe: {match: POST /wipe, approval: {}}}`})
		first := g.Call("POST", "/refunds", "{}").WantFresh(201)
		g.Call("POST", "/refunds", "{}").WantReplayOf(first)
		g.Call("POST", "/wipe", "{}").WantProblem(428, "approval_pending")
		for i := range 5 {
			g.Call(fmt.Sprint("CHOSEN", i), fmt.Sprint("/chosen", i), "", rig.As(fmt.Sprint("chosen", i))).WantFresh(201)
			g.Call("GET", fmt.Sprint("-chosen", i), "").WantProblem(404, "not_found")
		}
		tool.Answer(rig.Drop)
		g.Call("POST", "/refunds", "[]").WantProblem(502, "outcome_unknown")
		scrape := awaitMetrics(t, g,
			`toolgw_calls_total{decision="sent",outcome="done",tool="refund",upstream="api"} 1`,
			`toolgw_calls_total{decision="replayed",outcome="done",tool="refund",upstream="api"} 1`,
			`toolgw_calls_total{decision="sent",outcome="done",tool="(unlisted)",upstream="api"} 5`,
			`toolgw_calls_total{decision="not_found",outcome="not_run",tool="(none)",upstream="(none)"} 5`,
			`toolgw_duplicates_stopped_total{tool="refund",upstream="api"} 1`,
			`toolgw_call_duration_seconds_count{tool="wipe",upstream="api"} 1`,
			`toolgw_breaker_state{breaker="api.refund",state="open"} 1`, `toolgw_breaker_state{breaker="api.refund",state="closed"} 0`,
			`toolgw_breaker_state{breaker="api",state="closed"} 1`,
			"toolgw_unknown_actions 1", "toolgw_pending_approvals 1", "toolgw_store_up 1", "toolgw_calls_in_flight 0",
			"toolgw_config_last_reload_successful 1")
		rig.Equal(t, "the metrics hold what an agent chose", strings.Contains(strings.ToLower(scrape), "chosen"), false)
		series := scrapedNames(scrape)
		for _, query := range monitoringQueries(t) {
			if missing := namesNotScraped(query, series); missing != nil && !strings.Contains(query, historyMetrics) {
				t.Errorf("a scrape has no %v, for %s", missing, query)
			}
		}
		wrong := `sum by (path) (toolgw_calls_total{decision=~"sent|lost"}) + toolgw_nothing`
		rig.Equal(t, "what a wrong query lacks", fmt.Sprint(namesNotScraped(wrong, series)), "[lost path toolgw_nothing]")

		g.WriteFile("toolgw.yaml", "upstreams: 7")
		g.Signal(syscall.SIGHUP)
		awaitMetrics(t, g, "toolgw_config_last_reload_successful 0")
		if store.Redis != nil {
			store.Redis.Kill()
			awaitMetrics(t, g, "toolgw_store_up 0")
		}
	})
}

func TestMetricsCountCallsInFlight(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, held).URL})
	reply, _ := g.Begin("POST", "/refunds", "{}")
	awaitMetrics(t, g, "toolgw_calls_in_flight 1")
	release()
	rig.Receive(t, "the answer", reply).WantFresh(201)
	awaitMetrics(t, g, "toolgw_calls_in_flight 0")
}

// monitoringQueries returns the example PromQL queries. Each is followed by the labels that
// its alert text or legend uses.
func monitoringQueries(t *testing.T) (queries []string) {
	t.Helper()
	type query struct {
		Expr        string
		Legend      string `yaml:"legendFormat"`
		Annotations struct{ Summary string }
	}
	shown := regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		var file struct {
			Groups, Panels []struct{ Rules, Targets []query }
		}
		text, err := os.ReadFile("../examples/monitoring/" + name)
		if err == nil {
			err = yaml.Unmarshal(text, &file)
		}
		before := len(queries)
		for _, part := range slices.Concat(file.Groups, file.Panels) {
			for _, q := range slices.Concat(part.Rules, part.Targets) {
				for _, label := range shown.FindAllStringSubmatch(q.Legend+q.Annotations.Summary, -1) {
					q.Expr += ", " + label[1]
				}
				queries = append(queries, q.Expr)
			}
		}
		if err != nil || len(queries) == before {
			t.Fatalf("no query in %s: %v", name, err)
		}
	}
	return queries
}

var (
	promQLDecisions = regexp.MustCompile(`decision=~?"([^"]*)"`)
	// promQLSyntax matches the parts of a query that are not names: strings, ranges, and the
	// functions and keywords that come before a parenthesis.
	promQLSyntax = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|(\w+ by|\w+) ?\(`)
	promQLName   = regexp.MustCompile(`[a-z]\w*`)
)

func promQLNames(text string) []string {
	return promQLName.FindAllString(promQLSyntax.ReplaceAllString(text, " "), -1)
}

// scrapedNames returns, for each metric in a scrape, its own name and those of its labels.
func scrapedNames(scrape string) map[string][]string {
	series := map[string][]string{}
	for line := range strings.Lines(scrape) {
		names := promQLNames(line[:max(strings.LastIndex(line, " "), 0)])
		if line[0] != '#' && len(names) > 0 {
			series[names[0]] = append(series[names[0]], names...)
		}
	}
	return series
}

// namesNotScraped returns the names in a query that Prometheus would not find. A name is known
// if it is a decision, a scraped metric, a label of one of the query's metrics, or something
// that Prometheus adds itself.
func namesNotScraped(query string, series map[string][]string) (missing []string) {
	for _, match := range promQLDecisions.FindAllStringSubmatch(query, -1) {
		for decision := range strings.SplitSeq(match[1], "|") {
			if !slices.Contains([]string{"sent", "replayed", "fallback"}, decision) && call.Refuse(call.Code(decision), "").Status == 0 {
				missing = append(missing, decision)
			}
		}
	}
	names, known := promQLNames(query), []string{"up", "job", "instance"}
	for _, name := range names {
		known = append(known, series[name]...)
	}
	return append(missing, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(known, name) })...)
}
