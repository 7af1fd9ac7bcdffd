package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// maxWhole bounds one unredacted result in a journal, and maxAllWhole all of them.
const (
	maxWhole    = 256 << 10
	maxAllWhole = 16 << 20
)

// Journal is one run, as the list of its steps.
type Journal struct {
	ID    string        `json:"id"`
	Time  time.Time     `json:"time"` // when it was read
	Steps []JournalStep `json:"steps"`
}

// JournalStep is a Step as it is shown.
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

	Decision   string       `json:"decision"`
	Outcome    call.Outcome `json:"outcome"`
	Duplicates int          `json:"duplicates"`
	ApprovalID string       `json:"approval_id,omitempty"`
	// Undo is "possible", "done" or absent.
	Undo string `json:"undo,omitempty"`

	Query  jsontext.Value `json:"query,omitzero"`
	Args   jsontext.Value `json:"args,omitzero"`
	Status int            `json:"status,omitzero"`
	Result jsontext.Value `json:"result,omitzero"`
	// Whole is set if Result is the tool's own, and not the audit log's redacted copy.
	Whole bool `json:"whole,omitzero"`
}

// Shown returns the step, redacted.
func (s *Step) Shown() JournalStep {
	shown := JournalStep{
		ID: cmp.Or(s.Action, s.ID), CallID: s.ID, Time: s.Time, Agent: s.Agent, User: s.User, Model: s.Model,
		Upstream: s.Upstream, Tool: s.Tool, Effect: s.Effect, Method: s.Method, Path: s.Path,
		Decision: s.Decision, Outcome: s.Now, Duplicates: s.Duplicates, ApprovalID: s.Approval,
		Query: s.Query, Args: s.Args, Status: s.Status, Result: s.Result,
	}
	if s.UndoneBy != "" {
		shown.Undo = "done"
	} else if s.Now == call.Done && s.Undo != nil && s.Undo.Call != nil {
		shown.Undo = "possible"
	}
	return shown
}

// ReadJournal returns the journal of c.Run to an authenticated agent. asked is the run that
// the request's path names, or empty.
//
// An agent sees its own steps. One whose token names the run sees the others too,
// redacted.
func (rs *Runs) ReadJournal(ctx context.Context, c *call.Call, asked string) (*Journal, *call.Problem) {
	if problem := rs.Revocations.Check(ctx, c); problem != nil {
		return nil, problem
	}
	if c.Run == "" {
		return nil, call.Refuse(call.BadRequest, "No run is named. Name one in the path or in the Toolgw-Run header.")
	}
	if asked != "" && asked != c.Run {
		return nil, call.Refuse(call.Denied, "This token is bound to another run.")
	}
	steps, err := rs.Steps(ctx, Scope{Run: c.Run})
	if errors.Is(err, ErrTooManyCalls) {
		return nil, call.Refuse(call.TooLarge, "This run has too many calls to be shown.")
	} else if err != nil {
		return nil, call.CannotAsk("its store", err)
	}

	// If the agent may see none of a run's steps, it gets an empty journal, as for a run that does not exist.
	journal, me, room := &Journal{ID: c.Run, Time: time.Now().UTC()}, rs.Actions.ExactCaller(c), maxAllWhole
	for _, step := range steps {
		own := step.Caller == me
		if !own && c.Caller.Run == "" {
			continue
		}
		shown := step.Shown()
		if !rs.mayShowResult(ctx, c, step) {
			shown.Result = nil
		} else if whole := wholeResult(step.Response); own && whole != nil && len(whole) <= room {
			shown.Result, shown.Whole, room = whole, true, room-len(whole)
		}
		journal.Steps = append(journal.Steps, shown)
	}
	// Reading took time, in which the caller may have been revoked.
	if problem := rs.Revocations.Check(ctx, c); problem != nil {
		return nil, problem
	}
	return journal, nil
}

// mayShowResult keeps the journal from being a way around a result rule, or around
// the revocation of a tool.
func (rs *Runs) mayShowResult(ctx context.Context, c *call.Call, step *Step) bool {
	other := *c
	other.Upstream, other.Tool = step.Upstream, step.Tool
	return slices.Contains([]string{pipeline.DecisionSent, pipeline.DecisionReplayed, pipeline.DecisionFallback}, step.Decision) && rs.Revocations.Check(ctx, &other) == nil
}

func wholeResult(response *call.Response) jsontext.Value {
	if response == nil || len(response.Body) == 0 {
		return nil
	}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), maxWhole)
	if err != nil || len(body) > maxWhole {
		return nil
	}
	if value := jsontext.Value(body); value.IsValid() {
		return value
	}
	quoted, err := jsontext.AppendQuote(nil, body)
	if err != nil { // not text
		return nil
	}
	return quoted
}
