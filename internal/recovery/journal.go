package recovery

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

// Journal is one run, as the list of its steps.
type Journal struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"` // when it was read
	// RunStatus and Launches are left out of the journal that an agent reads.
	RunStatus
	Launches []Launch `json:"launches,omitempty"`
	// Traces counts the trace uploads, which are no steps. It too is left out for an agent.
	Traces int           `json:"traces,omitzero"`
	Steps  []JournalStep `json:"steps"`
}

// JournalStep is one action with all its calls, or a call that belongs to none.
type JournalStep struct {
	ID       string      `json:"id"` // of the action, or else of the call
	CallID   string      `json:"call_id"`
	Time     time.Time   `json:"time"`
	Agent    string      `json:"agent"`
	User     string      `json:"user"`
	Model    string      `json:"model"`
	Upstream string      `json:"upstream"`
	Tool     string      `json:"tool"`
	Effect   call.Effect `json:"effect"`
	Method   string      `json:"method"`
	Path     string      `json:"path"`

	// These are as in the audit log.
	AgentReason  string     `json:"agent_reason,omitempty"`
	Kind         audit.Kind `json:"kind,omitempty"`
	InputTokens  int64      `json:"input_tokens,omitzero"`
	OutputTokens int64      `json:"output_tokens,omitzero"`
	Launch       string     `json:"launch,omitempty"`

	// LaunchNumber is the Number of the launch that made the step, and ReplayedIn has those of the launches
	// that got its kept answer. Live is set if its launch went live here. An agent is shown none of these.
	LaunchNumber int       `json:"launch_number,omitzero"`
	ReplayedIn   []int     `json:"replayed_in,omitempty"`
	Live         *LiveCall `json:"live,omitempty"`

	Decision   string       `json:"decision"`
	Outcome    call.Outcome `json:"outcome"`
	Duplicates int          `json:"duplicates"`
	ApprovalID string       `json:"approval_id,omitempty"`
	UndoStatus

	Query  jsontext.Value `json:"query,omitzero"`
	Args   jsontext.Value `json:"args,omitzero"`
	Status int            `json:"status,omitzero"`
	Result jsontext.Value `json:"result,omitzero"`
	// Whole is set if Result is the tool's own, and not the audit log's redacted copy.
	Whole bool `json:"whole,omitzero"`
	// Recovered is set if verify or an operator gave Result, in place of the tool's lost answer.
	Recovered bool `json:"recovered,omitzero"`
	// Withheld is set if the policy keeps a part of the step from the agent that reads it.
	Withheld bool `json:"withheld,omitzero"`
}

// Now returns the step's outcome, or OutcomeUndone.
func (s JournalStep) Now() call.Outcome { return s.over(s.Outcome) }

// Replays lists the launches in which the step was replayed, in a few characters however many they are.
func (s JournalStep) Replays() string {
	const listed = 3
	var numbers []string
	for _, n := range s.ReplayedIn[:min(len(s.ReplayedIn), listed)] {
		numbers = append(numbers, strconv.Itoa(n))
	}
	if more := len(s.ReplayedIn) - listed; more > 0 {
		return strings.Join(numbers, ", ") + " and " + strconv.Itoa(more) + " more"
	}
	return strings.Join(numbers, ", ")
}

// shownStep is a step on its way into a journal.
type shownStep struct {
	JournalStep
	step   *step
	record audit.Record
}

// WriteJournal writes a run's Journal to w as JSON, redacted, for an operator. name is the run's id
// as it is shown. After an error, w may have the start of the journal.
func (rs *Runs) WriteJournal(ctx context.Context, w io.Writer, run, name string) error {
	h, err := rs.ungrouped(ctx, Scope{Run: run})
	if err != nil {
		return err
	}
	launches, err := launchesOf(ctx, rs, run, h.steps)
	if err != nil {
		return err
	}
	if len(h.steps)+len(launches) == 0 {
		return ErrNoSteps
	}
	steps, traces := withoutTraces(group(h.steps))
	status, err := statusOfRun(ctx, rs, run, name, steps)
	if err != nil {
		return err
	}
	return rs.write(ctx, w, Journal{ID: name, RunStatus: status, Launches: launches, Traces: traces}, slices.Chunk(steps, rs.recordsAtOnce()), func(page []shownStep) error {
		markLive(page, launches)
		return nil
	})
}

// withoutTraces removes the trace uploads from steps, and counts them. An SDK may make several for each real step.
func withoutTraces(steps []*step) (rest []*step, traces int) {
	rest = slices.DeleteFunc(steps, func(s *step) bool { return s.kind == audit.KindTrace })
	return rest, len(steps) - len(rest)
}

// markLive marks the steps at which a launch went live.
func markLive(page []shownStep, launches []Launch) {
	for _, l := range launches {
		for _, live := range l.Live {
			if i := slices.IndexFunc(page, func(s shownStep) bool { return s.CallID == live.CallID }); i >= 0 {
				page[i].Live = &live
			}
		}
	}
}

// write writes head, with its steps a page at a time. edit may change each page first. Nothing is written until
// the first page is ready, so that most errors can still be answered as errors.
func (rs *Runs) write(ctx context.Context, w io.Writer, head Journal, pages iter.Seq[[]*step], edit func([]shownStep) error) error {
	const end = "]}"
	head.Time = time.Now().UTC()
	empty, err := json.Marshal(head, httpio.Lenient)
	if err != nil {
		return err
	}
	out, separator := bytes.NewBuffer(bytes.TrimSuffix(empty, []byte(end))), ""
	for steps := range pages {
		page, err := rs.load(ctx, steps)
		if err != nil {
			return err
		}
		if err := edit(page); err != nil {
			return err
		}
		for _, s := range page {
			out.WriteString(separator)
			if err := json.MarshalWrite(out, s.JournalStep, httpio.Lenient); err != nil {
				return err
			}
			separator = ","
		}
		if _, err := out.WriteTo(w); err != nil {
			return err
		}
	}
	out.WriteString(end)
	_, err = out.WriteTo(w)
	return err
}

// load returns a page of steps as an operator sees them. It leaves out a step whose record has
// expired since the run was read.
func (rs *Runs) load(ctx context.Context, steps []*step) ([]shownStep, error) {
	current, err := bringUpToDate(ctx, rs, steps)
	if err != nil {
		return nil, err
	}
	records, err := rs.records(ctx, steps)
	if err != nil {
		return nil, err
	}
	return showAll(current, records), nil
}

// showAll shows the steps that have a record.
func showAll(current []standing, records map[string]audit.Record) []shownStep {
	page := make([]shownStep, 0, len(current))
	for _, s := range current {
		if record, found := records[s.id]; found {
			page = append(page, show(s, record))
		}
	}
	return page
}

// recordsAtOnce is pageSize for a page whose records are loaded. It is lower if records may be large.
func (rs *Runs) recordsAtOnce() int {
	const pageBytes = 16 << 20
	largest := 2 * max(rs.Config.Audit.MaxPayload, 1) // the arguments and the result
	return min(pageSize, pageBytes/largest)
}

// records returns the records of a page of steps, by their ids. A call that is still running has
// its intent.
func (rs *Runs) records(ctx context.Context, steps []*step) (map[string]audit.Record, error) {
	ids := make([]string, len(steps))
	for i, s := range steps {
		ids[i] = s.id
	}
	records, err := rs.Audit.FindInRuns(ctx, ids)
	if err != nil {
		return nil, err
	}
	var outside []string // only these need the index, which may be behind
	for _, s := range steps {
		if record, found := records[s.id]; !found && s.running != nil {
			records[s.id] = *s.running
		} else if !found || record.Type == audit.TypeIntent && record.Run == "" {
			outside = append(outside, s.id)
		}
	}
	if len(outside) == 0 {
		return records, nil
	}
	more, err := rs.Audit.FindAll(ctx, outside)
	maps.Copy(records, more)
	return records, err
}

func show(s standing, r audit.Record) shownStep {
	shown := JournalStep{
		ID: cmp.Or(s.action, s.id), CallID: s.id, Time: r.Time, Agent: r.Agent, User: r.User, Model: r.Model,
		Upstream: r.Upstream, Tool: r.Tool, Effect: r.Effect, Method: r.Method, Path: r.Path, AgentReason: r.AgentReason,
		Decision: r.Decision, Outcome: s.now, Duplicates: s.duplicates, ApprovalID: r.Approval, UndoStatus: s.undoStatus(),
		Query: r.Query, Args: r.Args, Status: r.Status, Result: r.Result, Recovered: r.Recovered,
		Kind: r.Kind, InputTokens: r.InputTokens, OutputTokens: r.OutputTokens, Launch: r.Launch, LaunchNumber: s.launchNumber, ReplayedIn: s.replayedIn,
	}
	if s.lostAnswer() && s.Recovered.Call == s.id {
		shown.Status, shown.Result, shown.Recovered = http.StatusOK, s.Recovered.Result, true
	}
	return shownStep{shown, s.step, r}
}
