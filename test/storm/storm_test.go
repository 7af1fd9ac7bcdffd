package storm

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

var (
	soakFlag = flag.Int("soak", 0, "run a soak of at least this many `actions`, with a fault for every 200")
	seedFlag = flag.Uint64("seed", 0, "the seed; by default 1, or a random one in a soak")
)

const (
	actionsPerFault = 200
	shownViolations = 20
)

// TestMain uses the gateway as it is shipped. Nine gateways with the race detector would leave
// no CPU for the tests of other packages.
func TestMain(m *testing.M) {
	os.Exit(rig.MainWith(m, rig.BuildStatic))
}

func TestStorm(t *testing.T) {
	// One fault can leave the action of every worker unknown. That is a large share of a short
	// storm, so it may leave up to a fifth of its actions unknown. Its faults are due early, so
	// that they overlap and it ends soon.
	seed, each := cmp.Or(*seedFlag, 1), size{actions: 200, spread: 40, workers: 8, pace: 60, unknownBelow: 0.2}
	if *soakFlag > 0 {
		actions := *soakFlag/len(topologies) + 1
		seed = cmp.Or(*seedFlag, rand.Uint64N(1e9)+1)
		each = size{actions: actions, spread: actions, faults: actions/actionsPerFault + 1, workers: 48, pace: 800, unknownBelow: 0.01}
	}
	t.Logf("seed %d", seed)

	// The short storms mostly wait, so they all run at once. A soak uses all the CPU, so its
	// storms run one at a time.
	results := make([]result, len(topologies))
	var storms sync.WaitGroup
	for i, topology := range topologies {
		// The seed chooses one topology that has no PostgreSQL.
		hasPostgres := uint64(i) != (seed-1)%uint64(len(topologies))
		if hasPostgres {
			topology.name += "+postgres"
		}
		storms.Go(func() {
			t.Run(topology.name, func(t *testing.T) { results[i] = runStorm(t, topology, hasPostgres, seed, each) })
		})
		if *soakFlag > 0 {
			storms.Wait()
		}
	}
	storms.Wait()
	t.Logf("seed %d\n%s", seed, table(results))
}

type result struct {
	figures
	recordFigures
	name       string
	violations int
	took       time.Duration
}

func runStorm(t *testing.T, topology topology, hasPostgres bool, seed uint64, size size) result {
	began := time.Now()
	dir, err := os.MkdirTemp("", fmt.Sprintf("toolgw-storm-%s-%d-", topology.name, seed))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "history.jsonl")
	t.Cleanup(func() {
		if t.Failed() || *soakFlag > 0 {
			t.Logf("seed %d: the history is %s, beside the gateways' logs", seed, path)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	h, err := newHistory(path)
	if err != nil {
		t.Fatal(err)
	}
	defer h.close() // read has reported any error

	redis := topology.start(redistest.Skewable(t))
	kinds := slices.Concat(commonFaults, redis.faults())
	var postgres *pgtest.Server
	if hasPostgres {
		postgres, kinds = pgtest.Start(t), append(kinds, postgresFaults...)
	}
	s := newStorm(t, dir, h, redis, postgres, seed, size)
	if err = s.run(t.Context(), schedule(seed, kinds, size)); err == nil {
		err = s.collectResults(t.Context())
	}
	s.readLoss(t.Context())
	events, unread := h.read()
	figures, violations := check(events, size.unknownBelow)
	records, more := checkRecords(events, hasPostgres)
	violations = append(violations, more...)
	if err = errors.Join(err, unread); err != nil { // The history is cut short, but a false alarm may be the cause.
		violations = slices.DeleteFunc(violations, func(v violation) bool { return v.rule != falseAlarm && v.rule != secondEffect })
	}
	for _, v := range violations[:min(len(violations), shownViolations)] {
		t.Errorf("%s: %s", v.rule, v.detail)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds {
		if figures.faults[kind.name] == 0 {
			t.Errorf("the history has no fault %q", kind.name)
		}
	}
	if figures.actions < size.actions || figures.whileRevoked == 0 || figures.givenUp == 0 || sumOf(figures.faults) < size.faults {
		t.Errorf("the history lacks actions, faults, calls of revoked agents or actions that were given up: %+v", figures)
	}
	if figures.whileFenced == 0 || figures.queued == 0 || figures.sent == 0 {
		t.Errorf("the history lacks calls of fenced launches, queued writes or sent approvals: %+v", figures)
	}
	if records.found == 0 || hasPostgres && records.whileAway == 0 {
		t.Errorf("the history lacks calls that a search has found, or calls while PostgreSQL was away: %+v", records)
	}
	return result{figures, records, topology.name, len(violations), time.Since(began)}
}

// table has a column for each storm that ran to its end, and one for their sum.
func table(results []result) string {
	results = slices.DeleteFunc(results, func(r result) bool { return r.name == "" })
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	line := func(name string, cell func([]result) string) {
		cells := []string{name}
		for i := range results {
			cells = append(cells, cell(results[i:i+1]))
		}
		_, _ = fmt.Fprintln(w, strings.Join(append(cells, cell(results), ""), "\t"))
	}
	count := func(name string, of func(result) int) {
		line(name, func(some []result) string { return fmt.Sprint(sum(some, of)) })
	}
	actions, unknown := func(r result) int { return r.actions }, func(r result) int { return r.unknown }

	line("", func(some []result) string {
		if len(some) == 1 {
			return some[0].name
		}
		return "all"
	})
	count("actions", actions)
	count("calls", func(r result) int { return r.calls })
	count("done", func(r result) int { return r.done })
	count("unknown", unknown)
	line("share unknown", func(some []result) string {
		return fmt.Sprintf("%.2f%%", 100*float64(sum(some, unknown))/float64(max(sum(some, actions), 1)))
	})
	count("unknown that ran", func(r result) int { return r.unknownRan })
	count("given up", func(r result) int { return r.givenUp })
	count("holds", func(r result) int { return r.holds })
	count("calls while revoked", func(r result) int { return r.whileRevoked })
	count("calls while fenced", func(r result) int { return r.whileFenced })
	count("queued writes", func(r result) int { return r.queued })
	count("sent approvals", func(r result) int { return r.sent })
	count("calls without PostgreSQL", func(r result) int { return r.whileAway })
	count("audit records", func(r result) int { return r.records })
	count("calls found by search", func(r result) int { return r.found })
	kinds := map[string]int{}
	for _, r := range results {
		maps.Copy(kinds, r.faults)
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		count(kind, func(r result) int { return r.faults[kind] })
	}
	count("all faults", func(r result) int { return sumOf(r.faults) })
	count("violations", func(r result) int { return r.violations })
	count("seconds", func(r result) int { return int(r.took.Round(time.Second).Seconds()) })
	_ = w.Flush() // to memory
	return text.String()
}

func sumOf(counts map[string]int) int {
	return sum(slices.Collect(maps.Values(counts)), func(n int) int { return n })
}

func sum[T any](items []T, of func(T) int) (total int) {
	for _, item := range items {
		total += of(item)
	}
	return total
}
