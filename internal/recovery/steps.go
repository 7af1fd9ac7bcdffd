package recovery

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
)

const (
	// pageSize is how many steps are loaded together.
	pageSize = 128
	// actionsAtOnce is how many actions are loaded together if their answers may have any size.
	actionsAtOnce = 16
)

// facts are the short fields of a call's record.
type facts struct {
	id, action, actionKey, approval string
	delivery                        string
	agent, model                    string
	upstream, tool, method, path    string
	decision                        string
	outcome                         call.Outcome
	kind                            audit.Kind
	tokens                          tokens
	user, tokenID                   string
	// launch, resumed, live and rule are as in audit.Call.
	launch, resumed, live, rule string
	// launchNumber is zero until Runs.launches has set it.
	launchNumber int
	// write is set if the call may change something. Neither a model call nor a trace upload does.
	write bool
	// began and ended are on the store's clock, in microseconds.
	began, ended int64
	// labelled is when the call began by its gateway's clock, for people.
	labelled int64
	// sent is set if the call went, or may have gone, to its tool.
	sent, intent, fallback bool

	// caller and size are as in the call's journal.Entry, if it has one.
	caller string
	size   int
	// running is the record of a call that holds a claim now, and so is not in the audit log yet.
	running *audit.Record
	// accepted is set if that call's tool has answered that it will do the work later.
	accepted bool
}

// step is one action with all its calls, or a call that belongs to none.
type step struct {
	// facts are those of the last call that was sent, or else of the last call.
	facts
	// duplicates counts the calls that were kept from repeating its action.
	duplicates int
	// replayedIn has the numbers of the later launches that got its kept answer.
	replayedIn []int
	// inLaunch is set if one of its calls named a launch.
	inLaunch bool
}

func newStep(r audit.Record, entry journal.Entry) *step {
	began, intent := r.Began(), r.Type == audit.TypeIntent
	return &step{facts: facts{
		id: r.ID, action: r.Action, actionKey: r.ActionKey, approval: r.Approval, delivery: r.Delivery,
		agent: r.Agent, model: r.Model,
		upstream: r.Upstream, tool: r.Tool, method: r.Method, path: r.Path, decision: r.Decision, outcome: r.Outcome,
		began: began.UnixMicro(), ended: began.Add(time.Duration(r.DurationMS * float64(time.Millisecond))).UnixMicro(),
		sent: r.Attempts > 0 || intent, intent: intent, fallback: r.Fallback != "", caller: entry.Caller, size: entry.Size,
		kind: r.Kind, tokens: tokens{r.InputTokens, r.OutputTokens}, write: r.Effect != call.Read && r.Kind == "",
		user: r.User, tokenID: r.TokenID, launch: r.Launch, resumed: r.Resumed, live: r.Live, rule: r.Rule, labelled: r.Time.UnixMicro(),
	}}
}

func (f *facts) time() time.Time { return time.UnixMicro(f.labelled).UTC() }

// gotKeptAnswer is false for a call whose answer was found, but was too large to keep or was withheld.
func (f *facts) gotKeptAnswer() bool {
	return f.resumed != "" && f.decision == pipeline.DecisionReplayed
}

func (s *step) ref() idempotency.Ref { return idempotency.Ref{Key: s.actionKey, ID: s.action} }

// open reports whether the step had no outcome when its call was recorded.
func (s *step) open() bool { return isOpen(s.outcome) }

// lostAnswer reports whether the step's call was sent, and was recorded with no answer that settled it.
func (s *step) lostAnswer() bool { return s.sent && (s.outcome == call.Unknown || s.intent) }

// standsApartFrom reports whether a call was refused for a reason of its own, which the step of its action would
// hide. That step may be nil. A call that reused a key has asked for something else than the action with that key.
func (s *step) standsApartFrom(action *step) bool {
	refused := !s.sent && s.outcome == call.NotRun && !pipeline.IsDuplicate(s.decision) && !leftToGateway(s.decision)
	return s.decision == string(call.KeyReused) || refused && action != nil && action.sent
}

// distinct keeps one of each call: its own record if it has one, and otherwise its first intent.
func distinct(calls []*step) []*step {
	best := make(map[string]*step, len(calls))
	for _, c := range calls {
		if known := best[c.id]; known == nil || known.intent && !c.intent {
			best[c.id] = c
		}
	}
	return slices.DeleteFunc(calls, func(c *step) bool { return best[c.id] != c })
}

// group merges the calls of each action into one step, together with the calls that waited for its
// approval, and those of later launches that got its answer. It takes the calls oldest first, and returns
// the steps in the order in which they ended. It changes the first call of each step into that step.
func group(calls []*step) (steps []*step) {
	byCall, byAction, byApproval := map[string]*step{}, map[string]*step{}, map[string]*step{}
	for _, c := range calls {
		if s := byCall[c.resumed]; s != nil && c.gotKeptAnswer() {
			if c.launchNumber > 0 {
				s.replayedIn = append(s.replayedIn, c.launchNumber)
			}
			byCall[c.id] = s
			continue
		}
		if c.standsApartFrom(byAction[c.action]) {
			c.action, c.actionKey = "", ""
		}
		s := byAction[c.action]
		if waiting := byApproval[c.approval]; s == nil && waiting != nil && waiting.action == "" && !waiting.sent {
			s = waiting
		}
		if s == nil {
			s, steps = c, append(steps, c)
		} else if c.sent && s.outcome != call.Done || !s.sent {
			s.facts = c.facts
		}
		byCall[c.id], s.inLaunch = s, s.inLaunch || c.launch != ""
		if c.action != "" {
			byAction[c.action] = s
		}
		if c.approval != "" {
			byApproval[c.approval] = s
		}
		if !c.sent && !c.gotKeptAnswer() && c.kind == "" && pipeline.IsDuplicate(c.decision) {
			s.duplicates++
		}
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(a.ended, b.ended) })
	return steps
}
