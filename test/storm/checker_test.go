package storm

import (
	"fmt"
	"maps"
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
	unsettled       rule = "neither settled nor listed as unknown"
	tooFewDone      rule = "too few actions done"
)

type violation struct {
	rule   rule
	detail string
}

// figures are the totals of a history. unknownRan counts the unknown actions that did have an
// effect.
type figures struct {
	actions, calls, done, unknown, unknownRan int
	// whileRevoked counts the calls that began and ended while their agent was revoked.
	whileRevoked int
	faults       map[string]int
}

// actionHistory holds the events of one action. listed is its outcome in the operator's list
// of open actions, or empty if it is not in that list.
type actionHistory struct {
	calls, effects []event
	listed         call.Outcome
}

type checker struct {
	figures
	violations []violation

	byAction    map[string]*actionHistory
	audited     map[string]bool    // by call
	revocations map[string][]event // by agent
}

// check finds the violations in a history, using nothing but its events. leastDone is the
// fraction of actions that must end as done.
func check(events []event, leastDone float64) (figures, []violation) {
	c := checker{byAction: map[string]*actionHistory{}, audited: map[string]bool{}, revocations: map[string][]event{}}
	c.faults = map[string]int{}
	verdict := "it was not asked to"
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
		case audited:
			c.audited[e.Call] = true
		case revoked:
			c.revocations[e.Agent] = append(c.revocations[e.Agent], e)
		case faulted:
			c.faults[e.Fault]++
		case verified:
			verdict = e.Error
		}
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
		}
		c.checkEnd(action, s)
		c.actions, c.calls = c.actions+1, c.calls+len(s.calls)
	}
	if c.done == 0 || float64(c.done) < leastDone*float64(c.actions) {
		c.report(tooFewDone, "%d of %d", c.done, c.actions)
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
	case e.Outcome == call.NotRun && s.hasEffect(func(effect event) bool { return effect.Call == e.Call }):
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
// uses the action's last call, which is made after all faults are over.
func (c *checker) checkEnd(action string, s *actionHistory) {
	var last event
	if len(s.calls) > 0 {
		last = s.calls[len(s.calls)-1]
	}
	switch {
	case s.listed == call.Unknown && last.Outcome == call.Unknown:
		c.unknown++
		c.unknownRan += min(len(s.effects), 1)
	case s.listed == "" && last.Outcome == call.Done:
		c.done++
	default:
		c.report(unsettled, "%s was last told %q %s, and is listed as %q", action, last.Outcome, last.Code, s.listed)
	}
}
