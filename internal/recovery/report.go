package recovery

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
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
	// The tokens are those of all the runs together. A model's row has only the tokens of that model.
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
}

// Spread describes some numbers.
type Spread struct {
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"stddev"`
	Median    float64 `json:"median"`
	P95       float64 `json:"p95"`
	Max       float64 `json:"max"`
}

// tokens are what model calls have cost.
type tokens struct{ input, output int64 }

func (t tokens) plus(other tokens) tokens {
	return tokens{t.input + other.input, t.output + other.output}
}

// runFacts are the figures of one run. A run is counted under the agent of its first step, and under each of its models.
type runFacts struct {
	agent             string
	tokens            tokens
	byModel           map[string]tokens
	steps, seconds    float64
	failed, unsettled bool
	duplicates        int
}

// Report sums up the runs since a time. partial is set if there were too many calls, so that only the newest were read.
func (rs *Runs) Report(ctx context.Context, since time.Time) (figures []RunFigures, partial bool, err error) {
	t := tally{runs: map[string][]*step{}, undoTried: map[string]bool{}, undone: map[*step]bool{}, outcomes: map[*step]call.Outcome{}}
	if partial, err = rs.readCalls(ctx, since, t); err != nil {
		return nil, false, err
	}
	spans := map[string]runFacts{}
	for run, calls := range t.runs {
		slices.Reverse(calls)
		spans[run] = spanOf(calls) // before group merges them
		t.runs[run] = group(distinct(calls))
	}
	if err := rs.readStandings(ctx, t); err != nil {
		return nil, false, err
	}
	groups := map[[2]string][]runFacts{}
	for run, steps := range t.runs {
		facts := t.judge(spans[run], steps)
		for _, key := range [][2]string{{"all", ""}, {"agent", facts.agent}} {
			groups[key] = append(groups[key], facts)
		}
		for name, spent := range facts.byModel {
			key := [2]string{"model", name}
			facts.tokens = spent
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

// tally is what a report has read.
type tally struct {
	// runs holds each run's calls, newest first, and later its steps. It goes by journal.Name.
	runs      map[string][]*step
	undoTried map[string]bool // by action
	undone    map[*step]bool
	// outcomes holds the present outcome of each step for which that may differ from the recorded one.
	outcomes map[*step]call.Outcome
}

func (rs *Runs) readCalls(ctx context.Context, since time.Time, t tally) (partial bool, _ error) {
	var calls []callInRun
	read := 0
	add := func(r audit.Record, entry journal.Entry) bool {
		if r.Side == call.Undo {
			t.undoTried[r.About] = true
		}
		if r.Run != "" && r.Side == "" && isStep(rs.Config, r) {
			r.Path = "" // a report does not need it
			calls = append(calls, callInRun{step: newStep(r, journal.Entry{}), shown: r.Run, name: entry.Run})
		}
		read++
		return read < maxReported
	}
	if err := rs.pendingCalls(ctx, func(r audit.Record, entry journal.Entry, _ bool) { add(r, entry) }); err != nil {
		return false, err
	}
	// A report covers what is on record.
	if _, err := rs.Audit.Scan(ctx, audit.Query{Since: since}, func(r audit.Record) bool { return add(r, journal.Entry{}) }); err != nil {
		return false, err
	}
	return read >= maxReported, t.sortIntoRuns(ctx, rs.Journal, calls)
}

// callInRun is a call with its run's id as it is shown, and with the journal.Name of that run if it is known.
type callInRun struct {
	*step
	shown, name string
}

// sortIntoRuns asks the journal for the run of a call whose record has only a part of that run's id.
func (t tally) sortIntoRuns(ctx context.Context, j *journal.Journal, calls []callInRun) error {
	var redacted []string
	for _, c := range calls {
		if redact.Altered([]byte(c.shown)) {
			redacted = append(redacted, c.id)
		}
	}
	names := map[string]string{}
	for ids := range slices.Chunk(redacted, pageSize) {
		entries, err := j.Find(ctx, ids...)
		if err != nil {
			return err
		}
		for _, e := range entries {
			names[e.CallID] = e.Run
		}
	}
	for _, c := range calls {
		name := cmp.Or(c.name, names[c.id], j.Name(c.shown))
		t.runs[name] = append(t.runs[name], c.step)
	}
	return nil
}

// readStandings brings up to date the steps that had no outcome or have had an undo, and the last step of each
// run. In a run that has had a rollback it takes every write, because one that is undone by hand has had no undo.
func (rs *Runs) readStandings(ctx context.Context, t tally) error {
	var wanted []*step
	for names := range slices.Chunk(slices.Collect(maps.Keys(t.runs)), pageSize) {
		rollbacks, err := rs.Journal.Rollbacks(ctx, names)
		if err != nil {
			return err
		}
		for n, name := range names {
			for i, s := range t.runs[name] {
				if s.open() || t.undoTried[s.action] || i == len(t.runs[name])-1 || s.write && rollbacks[n] != nil {
					wanted = append(wanted, s)
				}
			}
		}
	}
	for steps := range slices.Chunk(wanted, pageSize) {
		page, err := bringUpToDate(ctx, rs, steps)
		if err != nil {
			return err
		}
		for _, s := range page {
			t.outcomes[s.step], t.undone[s.step] = s.now, s.undoStatus().Undo == MarkDone
		}
	}
	return nil
}

// isStep reports whether a call counts as a step of its run. Reads of the journal do not, nor do
// trace uploads, or the messages that only keep an MCP connection working.
func isStep(cfg *config.Config, r audit.Record) bool {
	u := cfg.UpstreamOf(r.Upstream, r.Method)
	return r.Upstream != "" && r.Kind != audit.KindTrace && (u == nil || u.MCP == nil || r.Tool != "" || r.Method == "resources/read" || strings.HasPrefix(r.Method, "prompts/get"))
}

// spanOf returns the facts that come from a run's calls.
func spanOf(calls []*step) runFacts {
	first := slices.MinFunc(calls, func(a, b *step) int { return cmp.Compare(a.began, b.began) })
	last := slices.MaxFunc(calls, func(a, b *step) int { return cmp.Compare(a.ended, b.ended) })
	facts := runFacts{agent: first.agent, byModel: map[string]tokens{}, seconds: (time.Duration(last.ended-first.began) * time.Microsecond).Seconds()}
	unanswered := ""
	for _, c := range calls {
		switch spent := c.tokens; {
		case c.kind != audit.KindModel:
		case c.outcome == call.Done || spent != tokens{}:
			facts.tokens, facts.byModel[c.model] = facts.tokens.plus(spent), facts.byModel[c.model].plus(spent)
		default: // it has the name that was asked for, which may be another spelling of one that answered
			unanswered = cmp.Or(unanswered, c.model)
		}
	}
	if len(facts.byModel) == 0 || first.kind == "" && first.model != "" {
		name := cmp.Or(first.model, unanswered)
		facts.byModel[name] = facts.byModel[name].plus(tokens{})
	}
	return facts
}

// judge adds the facts that come from a run's steps.
func (t tally) judge(facts runFacts, steps []*step) runFacts {
	facts.steps = float64(len(steps))
	for _, s := range steps {
		facts.duplicates += s.duplicates
		facts.failed = facts.failed || t.undone[s]
		open := t.outcomes[s] == call.Unknown || t.outcomes[s] == call.Pending
		facts.unsettled = facts.unsettled || open && s.kind != audit.KindModel // nobody has to find out whether a model ran
	}
	last := steps[len(steps)-1]
	facts.unsettled = facts.unsettled || last.awaitsApproval(t.outcomes[last])
	facts.failed = facts.failed || last.stopsRun(t.outcomes[last])
	return facts
}

func sumUp(by, name string, runs []runFacts) RunFigures {
	f := RunFigures{ID: strings.TrimSpace(by + " " + name), By: by, Name: name, Runs: len(runs)}
	var steps, seconds []float64
	for _, r := range runs {
		steps, seconds, f.Duplicates = append(steps, r.steps), append(seconds, r.seconds), f.Duplicates+r.duplicates
		f.InputTokens, f.OutputTokens = f.InputTokens+r.tokens.input, f.OutputTokens+r.tokens.output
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
