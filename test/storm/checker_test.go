package storm

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
)

// rule names a way in which a guarantee can be broken.
type rule string

const (
	secondEffect    rule = "second effect"
	falseAnswer     rule = "false answer"
	notAudited      rule = "effect without an audit record"
	brokenAudit     rule = "audit log does not verify"
	afterRevocation rule = "call after a revocation"
	afterFence      rule = "call of a launch that was fenced"
	lost            rule = "queued or approved, and neither arrived nor listed as unknown"
	neverEnds       rule = "a delivery does not end"
	overtaken       rule = "overtook an earlier write of its run"
	unsettled       rule = "neither settled nor listed as unknown"
	leftHeld        rule = "held by a call that was not sent"
	unpaid          rule = "sent without its charge or its approval"
	falseAlarm      rule = "false alarm of a store loss"
	tooManyUnknown  rule = "too many actions unknown"

	notOnce          rule = "not exactly once in the export"
	notMoved         rule = "history stays in Redis"
	wrongSearch      rule = "a search does not find exactly its calls"
	waitsForPostgres rule = "calls need PostgreSQL"
)

type violation struct {
	rule   rule
	detail string
}

// figures are the totals of a history. unknownRan counts the unknown actions that did have an
// effect.
type figures struct {
	actions, calls, done, unknown, unknownRan int
	// givenUp counts the actions for the unreachable upstream, which actions leaves out.
	givenUp int
	// holds counts the charges, locks and approvals that were checked.
	holds int
	// whileRevoked counts the calls that began and ended while their agent was revoked.
	whileRevoked int
	// whileFenced counts the calls of fenced launches. queued and sent count the actions that the gateway was to
	// send from its queue, and after an approval.
	whileFenced, queued, sent int
	faults                    map[string]int
}

// actionHistory holds the events of one action. listed is its outcome in the operator's list
// of open actions, or empty if it is not in that list.
type actionHistory struct {
	calls, effects []event
	listed         call.Outcome
	// approved is nil unless the gateway was to send the action. leftUnknown is set if it was unknown when the
	// deliveries were over.
	approved    *event
	leftUnknown bool
}

type checker struct {
	figures
	violations []violation

	byAction    map[string]*actionHistory
	audited     map[string]bool    // by call
	revocations map[string][]event // by agent
	// taken is how often each hold is taken at the end, and owed is how often it should be.
	taken map[hold]int
	owed  map[hold]bounds
	// drained is when the deliveries were over, and waiting has the ids of those that were still queued.
	drained int64
	waiting map[string]bool
}

type bounds struct{ least, most int }

// check finds the violations in a history, using nothing but its events. The share of actions
// that end unknown must be below unknownBelow.
func check(events []event, unknownBelow float64) (figures, []violation) {
	c := checker{byAction: map[string]*actionHistory{}, audited: map[string]bool{}, revocations: map[string][]event{}}
	c.faults, c.taken, c.owed = map[string]int{}, map[hold]int{}, map[hold]bounds{}
	c.drained, c.waiting = math.MaxInt64, map[string]bool{}
	verdict, gauges := "it was not asked to", 0
	for _, e := range events {
		switch e.Type {
		case called:
			s := c.of(e.Action)
			s.calls = append(s.calls, e)
		case effected:
			s := c.of(e.Action)
			s.effects = append(s.effects, e)
		case listed:
			c.of(e.Action).listed = e.Outcome
		case approved:
			c.of(e.Action).approved = &e
		case drained:
			c.drained = e.End
			if e.Error != "" {
				c.report(neverEnds, "%s", e.Error)
			}
		case undelivered:
			if e.Outcome == call.Unknown {
				c.of(e.Action).leftUnknown = true
			} else {
				c.waiting[e.DeliveryID] = true
			}
		case audited:
			c.audited[e.Call] = true
		case revoked:
			c.revocations[e.Agent] = append(c.revocations[e.Agent], e)
		case faulted:
			c.faults[e.Fault]++
		case verified:
			verdict = e.Error
		case held:
			c.taken[e.Hold] = e.Count
		case gauged:
			gauges++
			if e.Count != 0 || e.Error != "" {
				c.report(falseAlarm, "%s reports %d %s", e.Gateway, e.Count, e.Error)
			}
		}
	}
	if gauges == 0 {
		c.report(falseAlarm, "no gateway was asked")
	}
	if verdict != "" {
		c.report(brokenAudit, "%s", verdict)
	}
	for _, action := range slices.Sorted(maps.Keys(c.byAction)) {
		s := c.byAction[action]
		c.checkEffects(s)
		for _, e := range s.calls {
			c.checkAnswer(s, e)
			c.checkRevocations(s, e)
			c.checkFence(s, e)
		}
		c.checkDelivery(action, s)
		c.checkEnd(action, s)
		c.addNeeds(s)
		c.calls += len(s.calls)
	}
	c.checkHolds()
	c.actions = len(c.byAction) - c.givenUp
	if float64(c.unknown) >= unknownBelow*float64(c.actions) {
		c.report(tooManyUnknown, "%d of %d", c.unknown, c.actions)
	}
	return c.figures, c.violations
}

func (c *checker) of(action string) *actionHistory {
	if c.byAction[action] == nil {
		c.byAction[action] = &actionHistory{}
	}
	return c.byAction[action]
}

func (c *checker) report(broken rule, format string, args ...any) {
	c.violations = append(c.violations, violation{broken, fmt.Sprintf(format, args...)})
}

func (s *actionHistory) hasEffect(match func(effect event) bool) bool {
	return slices.ContainsFunc(s.effects, match)
}

func (c *checker) checkEffects(s *actionHistory) {
	for i, effect := range s.effects {
		if i > 0 {
			c.report(secondEffect, "%s ran after %s", effect.Call, s.effects[0].Call)
		}
		if !c.audited[effect.Call] {
			c.report(notAudited, "%s", effect.Call)
		}
	}
}

func (c *checker) checkAnswer(s *actionHistory, e event) {
	success := e.Outcome == call.Done && e.Code == ""
	switch {
	case e.Outcome == call.Done && !s.hasEffect(func(effect event) bool { return effect.End <= e.End }):
		c.report(falseAnswer, "%s was told done, with no effect by then", e.Call)
	case (success || e.Receipt != "") && !s.hasEffect(func(effect event) bool { return effect.Receipt == e.Receipt }):
		c.report(falseAnswer, "%s got the receipt %q, which is not its action's", e.Call, e.Receipt)
	case success && !e.Replayed && !s.hasEffect(func(effect event) bool { return effect.Call == e.Call }):
		c.report(falseAnswer, "%s got a replay that was not marked", e.Call)
	case e.Outcome == call.NotRun && !s.mayBeStored(e) && s.hasEffect(func(effect event) bool { return effect.Call == e.Call }):
		c.report(falseAnswer, "%s ran, and was told not_run", e.Call)
	case e.Outcome == call.Failed:
		c.report(falseAnswer, "%s was told failed, by a tool that refuses nothing", e.Call)
	}
}

// checkRevocations checks that a call which began while its agent was revoked was neither sent
// nor given a result. Once the operator has asked to restore the agent, either is allowed.
func (c *checker) checkRevocations(s *actionHistory, e event) {
	for _, r := range c.revocations[e.Agent] {
		if e.Begin < r.Begin {
			continue
		}
		if s.hasEffect(func(effect event) bool { return effect.Call == e.Call && effect.End < r.End }) {
			c.report(afterRevocation, "%s was sent", e.Call)
		}
		if e.End >= r.End {
			continue
		}
		c.whileRevoked++
		if e.Outcome != "" && e.Code != call.Revoked && e.Code != call.Unavailable {
			c.report(afterRevocation, "%s was answered %s", e.Call, e.Outcome)
		}
	}
}

// checkEnd checks that an action ended as done, or as unknown and listed for an operator. It
// uses the action's last call, which is made after all faults are over. An action for the unreachable
// upstream is not retried then, and may also end as not run.
func (c *checker) checkEnd(action string, s *actionHistory) {
	var last event
	if len(s.calls) > 0 {
		last = s.calls[len(s.calls)-1]
	}
	givenUp := last.Upstream == unreachable.name
	switch {
	case givenUp && s.listed == "" && len(s.effects) == 0:
		c.givenUp++
	case s.listed == call.Unknown && (givenUp || last.Outcome == call.Unknown):
		c.unknown++
		c.unknownRan += min(len(s.effects), 1)
	case s.listed == "" && last.Outcome == call.Done:
		c.done++
	case last.Code == call.Queued && c.waits(s) && c.earlierOf(s).listed == call.Unknown: // It waits for the operator too.
	default:
		c.report(unsettled, "%s was last told %q %s, and is listed as %q", action, last.Outcome, last.Code, s.listed)
	}
}
