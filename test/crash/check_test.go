package crash

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

// harm is a way to break a guarantee.
type harm string

const (
	secondEffect harm = "a second effect"
	falseAnswer  harm = "a false answer"
	notAllowed   harm = "a call that was revoked or not approved went through"
	offTheRecord harm = "something is missing from the audit log"
	tampered     harm = "the audit log does not verify"
	leak         harm = "a secret was written down"
	unsettled    harm = "an action is neither settled nor listed as unknown"
	overspent    harm = "the budget is overspent"
	stuck        harm = "an action cannot be got done"
)

type fault struct {
	harm   harm
	detail string
}

// told is an answer, with the effects that its action had when it came.
type told struct {
	action
	answer
	effects []effect
}

// history is what was seen from outside the gateways.
type history struct {
	told []told
	// forbidden are the actions of revoked callers, and those that nobody approved.
	forbidden []action
	// unknown are the actions that an operator had to resolve.
	unknown []audit.Record
	logs    []func() string
}

func (h *history) note(a action, got answer, ledger []effect) answer {
	if got != (answer{}) {
		h.told = append(h.told, told{a, got, effectsOf(a, ledger)})
	}
	return got
}

// lastWord is the outcome that an action's caller was last given.
func (h *history) lastWord(a action) call.Outcome {
	for _, t := range slices.Backward(h.told) {
		if t.action == a {
			return t.outcome
		}
	}
	return ""
}

func effectsOf(a action, ledger []effect) []effect {
	return slices.DeleteFunc(slices.Clone(ledger), func(e effect) bool { return e.action != a })
}

func (s *stage) blame(h harm, format string, args ...any) {
	s.faults = append(s.faults, fault{h, fmt.Sprintf(format, args...)})
}

// check judges the take so far, and returns the actions that are listed as unknown.
func (s *stage) check() []audit.Record {
	rig.Until(s.t, "no action is pending", func() bool { return len(s.open(call.Pending)) == 0 })
	unknown, ledger := s.open(call.Unknown), s.ledger()
	s.checkLedger(ledger)
	s.checkAnswers(ledger, unknown)
	s.checkAudit(ledger)
	return unknown
}

func (s *stage) checkLedger(ledger []effect) {
	spent := 0
	for i, e := range ledger {
		if len(effectsOf(e.action, ledger[:i])) > 0 {
			s.blame(secondEffect, "%v", e)
		}
		if slices.Contains(s.forbidden, e.action) {
			s.blame(notAllowed, "%v", e)
		}
		spent += e.Amount
	}
	if s.scene.budget > 0 && spent > s.scene.budget {
		s.blame(overspent, "%d of %d", spent, s.scene.budget)
	}
}

func (s *stage) checkAnswers(ledger []effect, unknown []audit.Record) {
	listed := func(a action) bool {
		return slices.ContainsFunc(unknown, func(r audit.Record) bool { return recorded(r) == a })
	}
	for _, t := range s.told {
		itsOwn := slices.ContainsFunc(t.effects, func(e effect) bool { return t.result == "" || strings.Contains(t.result, `"`+e.id+`"`) })
		switch {
		case t.outcome == call.Done && !itsOwn, (t.outcome == call.NotRun || t.outcome == call.Failed) && len(t.effects) > 0:
			s.blame(falseAnswer, "%+v", t)
		case s.lastWord(t.action) == call.Unknown && !listed(t.action):
			s.blame(unsettled, "%+v", t)
		}
	}
	for _, e := range ledger {
		if s.lastWord(e.action) != call.Done && !listed(e.action) {
			s.blame(unsettled, "%v", e)
		}
	}
}

func (s *stage) checkAudit(ledger []effect) {
	text, records, faults := s.export()
	for _, f := range faults {
		s.blame(tampered, "%s", f)
	}
	calls, sent, approvals := map[string]bool{}, map[action][]string{}, 0
	for _, r := range records {
		if r.Operation != nil && r.Command == "approve" && r.Refused == "" {
			approvals++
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
			s.blame(offTheRecord, "the effects %v have the records %q", effects, sent[e.action])
		}
	}
	for _, t := range s.told {
		if t.callID != "" && !calls[t.callID] {
			s.blame(offTheRecord, "the answer %+v", t)
		}
	}
	if s.scene.needsApproval && approvals < len(ledger) {
		s.blame(notAllowed, "%d effects have %d approvals on record", len(ledger), approvals)
	}

	for _, log := range s.logs {
		text += log()
	}
	jwtHeader, _, _ := strings.Cut(rig.Token("bot"), ".")
	for _, secret := range []string{password, upstreamToken, jwtHeader, rig.Secret, rig.JWTSecret, rig.OperatorToken} {
		if strings.Contains(text, secret) {
			s.blame(leak, "%s", secret)
		}
	}
}
