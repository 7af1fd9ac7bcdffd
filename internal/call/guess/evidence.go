package guess

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// maxScanned is how many values of a call are searched for evidence. A call with more is not guessed at.
const maxScanned = 100_000

// evidence is what a call's arguments reveal that could contradict a harmless name.
type evidence struct {
	// makes is set if the arguments make something whatever the name is, as {"action":
	// "refund"} does.
	makes bool
	// sql is set if some text holds SQL that writes.
	sql bool
	// adds is set if they add to a stored value, as {"$inc": {"stock": 1}} does.
	adds bool
	// pays is set if they have an amount or a recipient, and addressed if they have a "to".
	pays, addressed bool
}

func evidenceOf(c *call.Call) (e evidence) {
	scanned := 0
	for v := range valuesOf(c) {
		scanned++
		if scanned > maxScanned || v.makes() {
			return evidence{makes: true}
		}
		e.sql = e.sql || v.kind == '"' && holdsWritingSQL(v.text)
		e.adds = e.adds || v.adds()
		if len(v.keys) > 0 {
			e.pays, e.addressed = e.pays || v.keys[0].words.only(pays), e.addressed || strings.EqualFold(v.keys[0].text, "to")
		}
	}
	return e
}

// overrules reports whether the evidence contradicts a name that is harmless by itself.
func (e evidence) overrules(n name, kind Kind) bool {
	ws := n.words
	// An amount or a recipient proves nothing beside a clear reading verb, where it is a
	// filter, or beside a gesture such as scroll, where it is a distance.
	anyFilter := len(ws) > 0 && ws[0].is(reads) || ws.has(gestures) || slices.ContainsFunc(ws, word.isOnlyAVerb)
	// SQL that is only written to a file is not run.
	file := ws.has(files) && !ws.has(runs)
	return e.makes || e.sql && !file || e.adds && kind == Sets || !anyFilter && (e.pays || e.addressed && ws.has(moneyOrMessages))
}

// makes reports whether a value is a statement that writes, or tells a general-purpose
// tool to make something, as {"action": "refund"} does.
func (v value) makes() bool {
	if v.kind != '"' {
		return false
	}
	switch key := v.key(); {
	case len(v.keys) == 0:
		return isWritingStatement(v.text, true)
	case key.last().is(statements | searches):
		return isWritingStatement(v.text, key.last().is(searches))
	case len(v.keys) <= 2 && key.only(chooses) && !strings.Contains(v.text, " "):
		n := named(v.text)
		return n.words.has(makes|moneyOrMessages) && n.kind(nil) == None
	default:
		return false
	}
}

// adds reports whether a value changes a stored one by an amount, instead of setting it.
func (v value) adds() bool {
	formula := v.key().last().is(formulas) && (strings.ContainsAny(v.text, "+-") || named(v.text[:min(len(v.text), maxName)]).words.has(adds))
	return formula || slices.ContainsFunc(v.keys, func(k key) bool { return k.words.has(adds) })
}
