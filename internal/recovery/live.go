package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

const (
	// maxReturns is how many times a launch is shown going live after a replay.
	maxReturns = 3
	// maxCompared is how many earlier launches are searched for the call to compare with.
	maxCompared = 10
)

// LiveCall is a place where a launch went live: a call that got no kept answer, although earlier launches had left some.
type LiveCall struct {
	CallID   string `json:"call_id"`
	Upstream string `json:"upstream"`
	Tool     string `json:"tool"`
	Method   string `json:"method"`
	Path     string `json:"path"`
	Decision string `json:"decision"`
	// Position counts the launch's calls from 1, without its trace uploads.
	Position int `json:"position"`
	// Why is the reason that the gateway recorded.
	Why string `json:"why"`

	// EarlierCall is the call that the launch with the number EarlierLaunch made at this place, if there is one.
	EarlierCall   string       `json:"earlier_call,omitempty"`
	EarlierLaunch int          `json:"earlier_launch,omitzero"`
	Differences   []Difference `json:"differences,omitempty"`
	// Note has sentences for what the differences do not say, such as that a record was cut.
	Note string `json:"note,omitempty"`
}

// livePlace is a call at which a launch went live, and the call of an earlier launch to compare it with.
type livePlace struct {
	position      int
	call, earlier *step
}

// liveCalls describes where a launch went live. earlier are its caller's earlier launches, the newest first.
func liveCalls(ctx context.Context, rs *Runs, l *launch, earlier []*launch) ([]LiveCall, error) {
	places := l.livePlaces(earlier[:min(len(earlier), maxCompared)])
	if len(places) == 0 {
		return nil, nil
	}
	var wanted []*step
	for _, p := range places {
		if wanted = append(wanted, p.call); p.earlier != nil {
			wanted = append(wanted, p.earlier)
		}
	}
	records, err := rs.records(ctx, wanted)
	if err != nil {
		return nil, err
	}
	described := make([]LiveCall, len(places))
	for i, p := range places {
		described[i] = p.describe(records)
	}
	return described, nil
}

// livePlaces picks the calls that explain a launch: each at which replaying stopped, its first live write, and
// the first that was refused for leaving the path. The calls that merely follow those would add nothing.
func (l *launch) livePlaces(earlier []*launch) (places []livePlace) {
	// asked holds the earlier calls that this launch has asked for again, or that have been compared already.
	asked := map[string]bool{}
	for _, c := range l.calls {
		asked[c.resumed] = true
	}
	shown := map[string]bool{}
	isFirst := func(what string) bool {
		first := !shown[what]
		shown[what] = true
		return first
	}
	replaying, returns := true, 0
	calls, _ := withoutTraces(slices.Clone(l.calls))
	for i, c := range calls {
		place := livePlace{position: i + 1, call: c}
		switch {
		case c.gotKeptAnswer():
			replaying = true
		case c.resumed != "", c.rule == resume.RuleExpired, c.live == resume.LiveByConfig, c.live == resume.LiveSignIn, c.live == resume.LiveTooLarge:
			if isFirst(c.live) { // no earlier call would explain these
				places = append(places, place)
			}
		case c.live != "" || c.decision == string(call.Diverged):
			matters := c.decision == string(call.Diverged) && isFirst("diverged") || c.write && c.sent && isFirst("write")
			if matters || replaying && returns < maxReturns {
				if place.earlier = counterpart(c, earlier, asked); place.earlier != nil && c.sent {
					asked[place.earlier.origin()] = true
				}
				places, returns = append(places, place), returns+1
			}
			replaying = false
		}
	}
	return places
}

// origin returns the call that got from its tool the answer which this call has.
func (f *facts) origin() string { return cmp.Or(f.resumed, f.id) }

// counterpart returns the call that an earlier launch made in the place of c, or nil if none had come so far. Of
// the calls that have not been asked for again, that is the first one which is most like c.
func counterpart(c *step, earlier []*launch, asked map[string]bool) (best *step) {
	bestLikeness := 0
	for _, l := range earlier {
		reached := -1
		for i, e := range l.calls {
			if asked[e.origin()] {
				reached = i
			}
		}
		for i, e := range l.calls {
			passed := i < reached && (e.outcome == call.Failed || e.outcome == call.NotRun) // an attempt that its launch went on from
			unkept := e.kind == audit.KindTrace || e.rule == resume.RuleFenced || e.decision == string(call.Diverged)
			if asked[e.origin()] || passed || unkept {
				continue
			}
			if likeness := likenessOf(c, e); likeness > bestLikeness {
				best, bestLikeness = e, likeness
			}
		}
	}
	if best == nil || best.kind != audit.KindModel || !best.gotKeptAnswer() {
		return best
	}
	for _, l := range earlier { // only the record of the first call has the prompt
		if i := slices.IndexFunc(l.calls, func(e *step) bool { return e.id == best.resumed }); i >= 0 {
			return l.calls[i]
		}
	}
	return nil
}

// likenessOf ranks how well e can stand for c. A call that had an answer ranks above its failed attempts.
func likenessOf(c, e *step) int {
	likeness := 1
	if c.upstream == e.upstream && c.tool == e.tool && c.method == e.method {
		likeness += 2
		if c.path == e.path {
			likeness += 2
		}
		if e.outcome == call.Done {
			likeness++
		}
	}
	return likeness
}

func (p livePlace) describe(records map[string]audit.Record) LiveCall {
	c := p.call
	live := LiveCall{
		CallID: c.id, Upstream: c.upstream, Tool: c.tool, Method: c.method, Path: c.path, Decision: c.decision, Position: p.position, Why: c.live,
	}
	switch {
	case c.rule == resume.RuleExpired:
		live.Why = "the run's kept answers have expired"
	case c.resumed != "":
		live.Why = "the earlier answer was too large to keep, or may no longer be given"
	case c.decision == string(call.Diverged):
		live.Why = cmp.Or(c.live, resume.LiveNew) + ", and an earlier write has not been asked for again"
	}
	if p.earlier == nil {
		if c.live == resume.LiveNew {
			live.Note = "No earlier launch had come further."
		}
		return live
	}
	live.EarlierCall, live.EarlierLaunch = p.earlier.id, p.earlier.launchNumber
	before, now := records[p.earlier.id], records[c.id]
	if before.Call == nil || now.Call == nil {
		live.Note = "A record of the two calls has expired, so they cannot be compared."
		return live
	}
	found := compareCalls(before.Call, now.Call)
	live.Differences, live.Note = found.differences, noteOn(found, p.earlier)
	return live
}

// noteOn says what a list of differences leaves open.
func noteOn(found comparison, earlier *step) string {
	var sentences []string
	if found.more > 0 {
		sentences = append(sentences, fmt.Sprintf("Differences that are not listed: %d.", found.more))
	}
	unanswered := earlier.outcome != call.Done
	if unanswered {
		sentences = append(sentences, fmt.Sprintf("The outcome of the earlier call was %s.", earlier.outcome))
	}
	switch same := len(found.differences) == 0; {
	case found.cut && same:
		sentences = append(sentences, "The records are cut short, and the parts that they have are equal.")
	case found.cut:
		sentences = append(sentences, "The records are cut short, so more may differ.")
	case same && unanswered:
		sentences = slices.Insert(sentences, 0, "The records of the two calls are equal.")
	case same:
		sentences = append(sentences, "The records of the two calls are equal. A masked value, a header or a credential may differ.")
	}
	return strings.Join(sentences, " ")
}
