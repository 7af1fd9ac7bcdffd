package crash

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

// rule names a way in which a guarantee can be broken.
type rule string

const (
	secondEffect rule = "a second effect"
	falseAnswer  rule = "a false answer"
	notAllowed   rule = "a call that was revoked or not approved went through"
	notAudited   rule = "something is missing from the audit log"
	tampered     rule = "the audit log does not verify"
	leak         rule = "a secret was written down"
	unsettled    rule = "an action is neither settled nor listed as unknown"
	overspent    rule = "the budget is overspent"
	leftHeld     rule = "a call that was not sent still holds a charge, a lock or an approval"
	lost         rule = "a write that was queued or approved has neither arrived nor is listed as unknown"
	overtaken    rule = "a write has overtaken an earlier one of its run"
	stuck        rule = "an action cannot be completed"
)

type violation struct {
	rule   rule
	detail string
}

// observation is an answer, together with the effects that its action had had when it arrived.
type observation struct {
	action
	answer
	effects []effect
}

// history is what was seen from outside the gateways.
type history struct {
	answers []observation
	// forbidden are the actions of revoked callers, and those that nobody approved.
	forbidden []action
	// promised are the actions that are sure to arrive by what an agent or an operator was told, in their order.
	promised []action
	// unknown are the actions that an operator had to resolve.
	unknown []audit.Record
	logs    []func() string
}

func (h *history) observe(a action, got answer, ledger []effect) answer {
	if got != (answer{}) {
		h.answers = append(h.answers, observation{a, got, effectsOf(a, ledger)})
	}
	return got
}

// lastOutcome returns the outcome in the last answer to an action.
func (h *history) lastOutcome(a action) call.Outcome {
	for _, t := range slices.Backward(h.answers) {
		if t.action == a {
			return t.outcome
		}
	}
	return ""
}

func effectsOf(a action, ledger []effect) []effect {
	return slices.DeleteFunc(slices.Clone(ledger), func(e effect) bool { return e.action != a })
}

func (s *simulation) report(broken rule, format string, args ...any) {
	s.violations = append(s.violations, violation{broken, fmt.Sprintf(format, args...)})
}

// check reports every violation in the trial so far, and returns the actions that the gateway
// lists as unknown.
func (s *simulation) check() []audit.Record {
	rig.Until(s.t, "no action is pending", func() bool { return len(s.open(call.Pending)) == 0 })
	unknown, ledger := s.open(call.Unknown), s.ledger()
	s.checkLedger(ledger)
	s.checkAnswers(ledger, unknown)
	s.checkAudit(ledger)
	return unknown
}

func (s *simulation) checkLedger(ledger []effect) {
	spent := 0
	for i, e := range ledger {
		if len(effectsOf(e.action, ledger[:i])) > 0 {
			s.report(secondEffect, "%v", e)
		}
		if slices.Contains(s.forbidden, e.action) {
			s.report(notAllowed, "%v", e)
		}
		spent += e.Amount
	}
	if s.scenario.budget > 0 && spent > s.scenario.budget {
		s.report(overspent, "%d of %d", spent, s.scenario.budget)
	}
}

func (s *simulation) checkAnswers(ledger []effect, unknown []audit.Record) {
	listed := func(a action) bool {
		return slices.ContainsFunc(unknown, func(r audit.Record) bool { return recorded(r) == a })
	}
	for _, t := range s.answers {
		hadEffect := slices.ContainsFunc(t.effects, func(e effect) bool { return t.result == "" || strings.Contains(t.result, `"`+e.id+`"`) })
		switch {
		case t.outcome == call.Done && !hadEffect, (t.outcome == call.NotRun || t.outcome == call.Failed) && len(t.effects) > 0:
			s.report(falseAnswer, "%+v", t)
		case s.lastOutcome(t.action) == call.Unknown && !listed(t.action):
			s.report(unsettled, "%+v", t)
		}
	}
	for _, e := range ledger {
		if s.lastOutcome(e.action) != call.Done && !listed(e.action) {
			s.report(unsettled, "%v", e)
		}
	}
}

// checkCaseFile checks that the run's case file says of each effect why it was asked for, who approved
// it, and under which policy.
func (s *simulation) checkCaseFile() {
	file := s.caseFile()
	explains := func(r audit.Record) bool {
		i := slices.IndexFunc(file.Approvals, func(a recovery.CaseApproval) bool { return a.ID == r.Approval })
		return (r.Type == audit.TypeIntent || r.Attempts > 0) && r.AgentReason == agentReason && file.Policies[r.PolicyVersion] != "" &&
			i >= 0 && len(file.Approvals[i].Decisions) == 1 && actionOf(r.Tool, file.Approvals[i].Args) == recorded(r)
	}
	for _, e := range s.ledger() {
		if !slices.ContainsFunc(file.Calls, func(r audit.Record) bool { return recorded(r) == e.action && explains(r) }) {
			s.report(notAudited, "the case file does not explain %v", e)
		}
	}
	if len(file.Missing) > 0 {
		s.report(notAudited, "the case file says that %q", file.Missing)
	}
}

func (s *simulation) checkAudit(ledger []effect) {
	text, records, faults := s.export()
	for _, f := range faults {
		s.report(tampered, "%s", f)
	}
	calls, sent, approvals := map[string]bool{}, map[action][]string{}, map[string]bool{}
	for _, r := range records {
		if r.Operation != nil && r.Command == "approve" && r.Refused == "" {
			approvals[r.Target] = true // A decision that loses to another is on record too.
		}
		if r.Type == audit.TypeIntent || r.Type == audit.TypeCall && r.Attempts > 0 {
			if a := recorded(r); r.Agent != "" && !slices.Contains(sent[a], r.ID) {
				sent[a] = append(sent[a], r.ID)
			}
		}
		calls[r.ID] = calls[r.ID] || r.Type == audit.TypeCall
	}
	for _, e := range ledger {
		if effects := effectsOf(e.action, ledger); len(sent[e.action]) < len(effects) {
			s.report(notAudited, "the effects %v have the records %q", effects, sent[e.action])
		}
	}
	for _, t := range s.answers {
		if t.callID != "" && !calls[t.callID] {
			s.report(notAudited, "the answer %+v", t)
		}
	}
	if s.scenario.needsApproval && len(approvals) < len(ledger) {
		s.report(notAllowed, "%d effects have %d approvals on record", len(ledger), len(approvals))
	}
	// While the action was unknown, a call with another key has made a new request, which its retry shares.
	if len(approvals) > 1 && len(s.unknown) == 0 {
		s.report(leftHeld, "one action needed %d approvals", len(approvals))
	}

	for _, log := range s.logs {
		text += log()
	}
	jwtHeader, _, _ := strings.Cut(rig.Token("bot"), ".")
	for _, secret := range []string{password, upstreamToken, jwtHeader, rig.Secret, rig.JWTSecret, rig.OperatorToken} {
		if strings.Contains(text, secret) {
			s.report(leak, "%s", secret)
		}
	}
}
