package recovery

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
)

// maxReported bounds the calls that one report reads.
const maxReported = 200_000

// RunFigures sums up the runs of one agent, of one model, or of all.
type RunFigures struct {
	ID   string `json:"id"`
	By   string `json:"by"` // "all", "agent" or "model"
	Name string `json:"name"`
	Runs int    `json:"runs"`

	Steps   Spread `json:"steps"`
	Seconds Spread `json:"seconds"` // from a run's first call to the end of its last
	// Failed is the share of runs whose last step failed or was refused, or that were
	// rolled back. Unsettled is the share with a step that is pending or unknown, or
	// that ended waiting for approval.
	Failed     float64 `json:"failed"`
	Unsettled  float64 `json:"unsettled"`
	Duplicates int     `json:"duplicates"`
}

// Spread describes some numbers.
type Spread struct {
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"stddev"`
	Median    float64 `json:"median"`
	P95       float64 `json:"p95"`
	Max       float64 `json:"max"`
}

// runFacts are the figures of one run. A run is counted under the agent and the model of its first step.
type runFacts struct {
	agent, model      string
	steps, seconds    float64
	failed, unsettled bool
	duplicates        int
}

// Report sums up the runs since a time. partial is set if there were too many calls, so that only the newest were read.
func (rs *Runs) Report(ctx context.Context, since time.Time) (figures []RunFigures, partial bool, err error) {
	undone := map[string]bool{}
	runs, partial, err := rs.callsByRun(ctx, since, undone)
	if err != nil {
		return nil, false, err
	}
	groups := map[[2]string][]runFacts{}
	for _, calls := range runs {
		slices.Reverse(calls)
		facts, err := rs.factsOf(ctx, calls, undone)
		if err != nil {
			return nil, false, err
		}
		for _, key := range [][2]string{{"all", ""}, {"agent", facts.agent}, {"model", facts.model}} {
			groups[key] = append(groups[key], facts)
		}
	}
	for key, facts := range groups {
		figures = append(figures, sumUp(key[0], key[1], facts))
	}
	order := []string{"all", "agent", "model"}
	slices.SortFunc(figures, func(a, b RunFigures) int {
		return cmp.Or(slices.Index(order, a.By)-slices.Index(order, b.By), cmp.Compare(a.Name, b.Name))
	})
	return figures, partial, nil
}

// callsByRun returns each run's calls, newest first, and adds to undone the actions
// whose undo it meets.
func (rs *Runs) callsByRun(ctx context.Context, since time.Time, undone map[string]bool) (runs map[string][]*Step, partial bool, _ error) {
	runs = map[string][]*Step{}
	add := func(r audit.Record) {
		if r.Side == call.Undo && r.Outcome == call.Done {
			undone[r.About] = true
		}
		if r.Run != "" && r.Side == "" && rs.isStep(r) {
			r.Query, r.Headers, r.Args, r.Result = nil, nil, nil, nil
			runs[r.Run] = append(runs[r.Run], &Step{Record: r})
		}
	}
	running, err := rs.pendingCalls(ctx)
	if err != nil {
		return nil, false, err
	}
	for _, step := range running {
		add(step.Record)
	}
	for q, read := (audit.Query{Since: since, Limit: 1000}), 0; read < maxReported; {
		records, next, err := rs.Audit.List(ctx, q)
		if err != nil {
			return nil, false, err
		}
		for _, r := range records {
			add(r)
		}
		if next == "" {
			return runs, false, nil
		}
		q.Cursor, read = next, read+len(records)
	}
	return runs, true, nil
}

// isStep reports whether a call counts as a step of its run. Reads of the journal do not, nor do
// the messages that only keep an MCP connection working.
func (rs *Runs) isStep(r audit.Record) bool {
	u := rs.Config.Upstream(r.Upstream)
	return r.Upstream != "" && (u == nil || u.MCP == nil || r.Tool != "" || r.Method == "resources/read" || strings.HasPrefix(r.Method, "prompts/get"))
}

func (rs *Runs) factsOf(ctx context.Context, calls []*Step, undone map[string]bool) (runFacts, error) {
	first := slices.MinFunc(calls, func(a, b *Step) int { return a.Time.Compare(b.Time) })
	end := slices.MaxFunc(calls, func(a, b *Step) int { return a.Ended().Compare(b.Ended()) }).Ended()
	facts := runFacts{agent: first.Agent, model: first.Model, seconds: end.Sub(first.Time).Seconds()}
	steps := group(calls)
	last := steps[len(steps)-1]
	facts.steps = float64(len(steps))
	for _, step := range steps {
		// Only these can have changed since their records were written.
		step.Now = step.Outcome
		if step.Now == call.Unknown || step.Now == call.Pending || step == last {
			if err := rs.bringUpToDate(ctx, step); err != nil {
				return facts, err
			}
		}
		facts.duplicates += step.Duplicates
		facts.failed = facts.failed || undone[step.Action] || step.UndoneBy != ""
		facts.unsettled = facts.unsettled || step.Now == call.Unknown || step.Now == call.Pending
	}
	waiting := last.Decision == string(call.ApprovalPending)
	facts.unsettled = facts.unsettled || waiting
	excused := waiting || last.Decision == string(call.Duplicate) || last.Fallback != ""
	facts.failed = facts.failed || !excused && (last.Now == call.Failed || last.Now == call.NotRun)
	return facts, nil
}

func sumUp(by, name string, runs []runFacts) RunFigures {
	f := RunFigures{ID: strings.TrimSpace(by + " " + name), By: by, Name: name, Runs: len(runs)}
	var steps, seconds []float64
	for _, r := range runs {
		steps, seconds, f.Duplicates = append(steps, r.steps), append(seconds, r.seconds), f.Duplicates+r.duplicates
		if r.failed {
			f.Failed++
		}
		if r.unsettled {
			f.Unsettled++
		}
	}
	f.Steps, f.Seconds = spreadOf(steps), spreadOf(seconds)
	f.Failed, f.Unsettled = f.Failed/float64(len(runs)), f.Unsettled/float64(len(runs))
	return f
}

func spreadOf(numbers []float64) (s Spread) {
	slices.Sort(numbers)
	n := float64(len(numbers))
	rank := func(share float64) float64 { return numbers[int(math.Ceil(share*n))-1] }
	for _, x := range numbers {
		s.Mean += x
	}
	s.Mean /= n
	for _, x := range numbers {
		s.Deviation += (x - s.Mean) * (x - s.Mean)
	}
	s.Deviation, s.Median, s.P95, s.Max = math.Sqrt(s.Deviation/n), rank(0.5), rank(0.95), rank(1)
	return s
}
