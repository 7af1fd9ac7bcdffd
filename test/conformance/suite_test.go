//go:build conformance

package conformance

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/test/rig"
)

func TestSuite(t *testing.T) {
	fixture := buildFixture(t)
	servers := map[string]func(*testing.T) string{
		"go-stateful":       func(t *testing.T) string { return serveFixture(t, fixture, false) },
		"go-stateless":      func(t *testing.T) string { return serveFixture(t, fixture, true) },
		"server-everything": func(t *testing.T) string { return serveEverything(t, "streamableHttp") },
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		for _, revision := range []string{"2025-11-25", "2026-07-28"} {
			t.Run(name+"/"+revision, func(t *testing.T) { compare(t, servers[name], revision) })
		}
	}
}

// compare runs the suite directly and through a gateway. Each run gets its own server, because
// scenarios change a server's tools.
func compare(t *testing.T, start func(*testing.T) string, revision string) {
	all := []string{"--suite", "all", "--spec-version", revision}
	direct := runSuite(t, start(t)+"/mcp", all...)
	t.Logf("directly:        %v", direct)
	through := runSuite(t, openGateway(t, start(t)+"/mcp"), all...)
	t.Logf("through toolgw:  %v", through)
	for scenario, lost := range direct.lostIn(through) {
		t.Errorf("%s passes only directly: lost %v, failed %v", scenario, lost, failures(through[scenario]))
	}
}

// openGateway returns a URL that leads to a server through toolgw with its defaults. It takes
// anonymous callers, since the suite cannot send a credential.
func openGateway(t *testing.T, url string) string {
	return rig.Start(t, rig.Config{Top: "auth: {anonymous: true}", URL: url, Upstream: "protocol: mcp"}).URL + "/api"
}

type check struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Error  string `json:"errorMessage"`
	// Details differ from check to check.
	Details jsontext.Value `json:"details"`
}

func (c check) String() string { return c.ID + ": " + c.Error }

// report holds the checks of one run of the suite, by scenario.
type report map[string][]check

var resultFolder = regexp.MustCompile(`^server-(.+)-\d{4}-\d\d-\d\dT`)

func runSuite(t *testing.T, url string, flags ...string) report {
	t.Helper()
	dir := t.TempDir()
	suite := command(t, append(node(t, program(t, "conformance"), "server", "--url", url, "--output-dir", dir), flags...))
	// It exits 1 if any scenario fails, as some do for every server.
	out, err := suite.CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if len(files) == 0 || !regexp.MustCompile(`Total: \d+ passed|Passed: \d+/`).Match(out) {
		t.Fatalf("the suite did not finish: %v\n%s", err, out)
	}
	r := report{}
	for _, file := range files {
		var checks []check
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &checks)
		}
		if err != nil {
			t.Fatal(err)
		}
		r[resultFolder.FindStringSubmatch(filepath.Base(filepath.Dir(file)))[1]] = checks
	}
	return r
}

// successes counts a scenario's checks that passed, by id.
func successes(checks []check) map[string]int {
	counts := map[string]int{}
	for _, c := range checks {
		if c.Status == "SUCCESS" {
			counts[c.ID]++
		}
	}
	return counts
}

func failures(checks []check) []check {
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return c.Status != "FAILURE" })
}

func passes(checks []check) bool { return len(successes(checks)) > 0 && len(failures(checks)) == 0 }

// lostIn returns what passes in r but not in other: the names of the scenarios, each with the
// ids of its checks that no longer pass.
func (r report) lostIn(other report) map[string][]string {
	losses := map[string][]string{}
	for scenario := range r {
		var lost []string
		got := successes(other[scenario])
		for id, want := range successes(r[scenario]) {
			if got[id] < want {
				lost = append(lost, id)
			}
		}
		if lost != nil || passes(r[scenario]) && !passes(other[scenario]) {
			losses[scenario] = lost
		}
	}
	return losses
}

func (r report) String() string {
	var scenarios, checks int
	for _, scenario := range r {
		if passes(scenario) {
			scenarios++
		}
		for _, n := range successes(scenario) {
			checks += n
		}
	}
	return fmt.Sprintf("%d of %d scenarios and %d checks pass", scenarios, len(r), checks)
}
