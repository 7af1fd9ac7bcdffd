package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// maxLaunches is how many of a run's newest launches are described.
const maxLaunches = 100

// Launch is one life of an agent's process within a run.
type Launch struct {
	// Number counts the run's launches from 1, in the order in which they began.
	Number int    `json:"number"`
	ID     string `json:"id"`
	Agent  string `json:"agent"`
	User   string `json:"user,omitempty"`

	// Began is when `toolgw run` started the launch, or else when it made its first call.
	Began    time.Time `json:"began"`
	LastCall time.Time `json:"last_call,omitzero"`
	// These are known only of a launch that `toolgw run` has made.
	Program  string      `json:"program,omitempty"`
	NoReplay bool        `json:"no_replay,omitzero"`
	Ended    time.Time   `json:"ended,omitzero"`
	Exit     *audit.Exit `json:"exit,omitempty"`

	// FencedBy is the number of the launch that took over before this one was known to have ended.
	// FencedCalls counts the calls that were refused because of that.
	FencedBy    int `json:"fenced_by,omitzero"`
	FencedCalls int `json:"fenced_calls,omitzero"`

	// Calls counts all its calls but trace uploads. Replayed are those that got a stored answer, and Sent those that went to a tool.
	Calls        int   `json:"calls"`
	Replayed     int   `json:"replayed"`
	Sent         int   `json:"sent"`
	InputTokens  int64 `json:"input_tokens,omitzero"`
	OutputTokens int64 `json:"output_tokens,omitzero"`

	Live []LiveCall `json:"live,omitempty"`
}

// Ending says in a few words how the launch has ended.
func (l Launch) Ending() string {
	if l.Exit == nil {
		return "no end recorded"
	}
	return l.Exit.String()
}

// Counts says in a line what became of the launch's calls.
func (l Launch) Counts() string {
	if l.Calls == 0 {
		return "no calls"
	}
	text := fmt.Sprintf("%d replayed, %d sent", l.Replayed, l.Sent)
	if rest := l.Calls - l.Replayed - l.Sent; rest > 0 {
		text += fmt.Sprintf(", %d not sent", rest)
	}
	if l.InputTokens+l.OutputTokens > 0 {
		text += fmt.Sprintf("; tokens: %d in, %d out", l.InputTokens, l.OutputTokens)
	}
	return text
}

// launchKey tells launches apart. Each caller chooses its own ids.
type launchKey struct{ agent, user, id string }

// launch is a Launch while it is put together.
type launch struct {
	Launch
	// began is on the store's clock, in microseconds.
	began int64
	// calls come oldest first.
	calls []*step
	// later is set if its calls show that the gateway took it for a later launch. In observe mode none does.
	later bool
}

// launchesOf describes the newest launches of a run, and gives each call the number of its own. calls
// come oldest first, and must not have been grouped.
func launchesOf(ctx context.Context, rs *Runs, run string, calls []*step) ([]Launch, error) {
	found, byToken, err := launchedIn(ctx, rs.Audit, run)
	if err != nil {
		return nil, err
	}
	for _, c := range calls {
		l := byToken[c.tokenID]
		if key := (launchKey{c.agent, c.user, c.launch}); c.launch != "" {
			if found[key] == nil {
				found[key] = &launch{Launch: Launch{ID: c.launch, Agent: c.agent, User: c.user, Began: c.time()}, began: c.began}
			}
			l = found[key]
		}
		if l != nil {
			l.add(c)
		}
	}
	all := slices.SortedFunc(maps.Values(found), func(a, b *launch) int {
		return cmp.Or(cmp.Compare(a.began, b.began), cmp.Compare(a.ID, b.ID))
	})
	for i, l := range all {
		l.Number = i + 1
		for _, c := range l.calls {
			c.launchNumber = l.Number
		}
	}
	var shown []Launch
	for _, l := range all[max(len(all)-maxLaunches, 0):] {
		earlier, next := l.neighbours(all)
		if next != nil && (l.Exit == nil || l.Ended.After(next.calls[0].time()) || l.FencedCalls > 0) {
			l.FencedBy = next.Number
		}
		if l.Live, err = liveCalls(ctx, rs, l, earlier); err != nil {
			return nil, err
		}
		shown = append(shown, l.Launch)
	}
	return shown, nil
}

// launchedIn returns the launches that `toolgw run` has recorded for a run. byToken has those whose calls name no launch.
func launchedIn(ctx context.Context, log *audit.Log, run string) (found map[launchKey]*launch, byToken map[string]*launch, _ error) {
	found, byToken = map[launchKey]*launch{}, map[string]*launch{}
	for r, err := range log.About(ctx, "run "+run) {
		if err != nil {
			return nil, nil, err
		}
		if r.Operation == nil || r.Launched == nil || r.Refused != "" {
			continue
		}
		made := r.Launched
		key := launchKey{made.Agent, made.User, made.ID}
		if found[key] == nil {
			found[key] = &launch{began: log.StoreTime(r.Time), Launch: Launch{
				ID: made.ID, Agent: made.Agent, User: made.User, Began: r.Time, Program: made.Program, NoReplay: made.NoReplay,
			}}
		}
		l := found[key]
		if made.End != nil && l.Exit == nil {
			l.Ended, l.Exit = r.Time, made.End
		}
		if made.NoReplay && made.TokenID != "" {
			byToken[made.TokenID] = l
		}
	}
	return found, byToken, nil
}

func (l *launch) add(c *step) {
	l.calls, l.LastCall = append(l.calls, c), c.time()
	if c.kind == audit.KindTrace {
		return
	}
	l.Calls++
	l.InputTokens, l.OutputTokens = l.InputTokens+c.tokens.input, l.OutputTokens+c.tokens.output
	l.later = l.later || c.resumed != "" || c.live != ""
	switch {
	case c.sent:
		l.Sent++
	case c.decision == pipeline.DecisionReplayed:
		l.Replayed++
	case c.rule == resume.RuleFenced:
		l.FencedCalls++
	}
}

// neighbours returns the launches of the same caller that came before l, the newest first, and the one that
// came next. As for the fence, a launch counts from its first call that names it.
func (l *launch) neighbours(all []*launch) (earlier []*launch, next *launch) {
	if l.NoReplay || len(l.calls) == 0 {
		return nil, nil
	}
	for _, other := range slices.Backward(all) {
		switch {
		case other == l, other.Agent != l.Agent, other.User != l.User, other.NoReplay, len(other.calls) == 0:
		case other.calls[0].began < l.calls[0].began:
			earlier = append(earlier, other)
		case !other.later && l.FencedCalls == 0:
		case next == nil || other.calls[0].began < next.calls[0].began:
			next = other
		}
	}
	return earlier, next
}
