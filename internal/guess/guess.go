// Package guess tells a retry from a repeat by what an operation is called.
//
// An agent that sends an equal call twice has either lost the first answer, or wants the
// thing done again. This package holds all that the gateway concludes about that from
// names and arguments:
//
//   - Of says whether doing an operation again makes nothing new, as with a search.
//   - Marks and Done say whether a later write has taken an earlier one back.
//
// Both are pure functions over the word list in words.txt. A wrong "harmless" can pay twice,
// and a wrong "harmful" only gives an old answer that is marked as such. So every rule that
// is in doubt says that the operation makes something.
package guess

import (
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// Kind says why doing an operation again makes nothing new.
type Kind string

// The kinds. Each completes the sentence "It …".
const (
	// None is every operation that may make something.
	None    Kind = ""
	Looks   Kind = "looks"
	Asks    Kind = "asks a model"
	Sets    Kind = "sets"
	SignsIn Kind = "signs in"
	Drives  Kind = "drives a shell, a browser or a working copy"
)

// Changes reports whether an operation of the kind may change what other calls see.
func (k Kind) Changes() bool { return k != Looks && k != Asks && k != SignsIn }

// Of guesses at a call by its operation's name, unless its arguments say otherwise.
func Of(c *call.Call) Kind {
	if c.Operation.Unclear {
		return None
	}
	segments := segmentsOf(c)
	path := nameInPath(segments)
	if c.Operation.Names == nil {
		return checked(c, path, kindInPath(c, segments, path))
	}
	if c.Operation.Protocol != call.MCP && path.words.has(makes|grave) {
		return None // the path and the body disagree
	}
	kind := None
	for _, text := range c.Operation.Names { // a batch is harmless if all of it is
		n := named(text)
		next := checked(c, n, n.kind(nounsOf(c, n)))
		if next == None {
			return None
		}
		if kind == None || next.Changes() {
			kind = next
		}
	}
	return kind
}

func kindInPath(c *call.Call, segments []string, path name) Kind {
	switch {
	case c.Method == http.MethodPatch:
		// PATCH /invoices/17 edits an invoice, but PATCH /wallets/17 may well add to a balance.
		if path.words.has(makes|grave) || path.words.last().text == "children" || len(path.words) == 0 && path.owner.has(balances) {
			return None
		}
		return Sets
	case c.Method != http.MethodPost: // such as WebDAV's PROPFIND
		return named(c.Method).kind(nil)
	case len(path.words) == 0 && path.owner.only(setByPost) && isCollection(segments[len(segments)-2]):
		return Sets
	case path.words.only(prompts) && (namesModel(c) || path.owner.only(media) && !path.words.has(grave)):
		return Asks
	default:
		return path.kind(nounsOf(c, path))
	}
}

// namesModel reports whether a call has a model, and something to give it.
func namesModel(c *call.Call) bool {
	members := membersOf(argsOf(c))
	return slices.Contains(members, "model") && slices.ContainsFunc(members, func(member string) bool {
		return member == "messages" || member == "input" || member == "prompt"
	})
}

// nounsOf returns the last word of each argument's name, if the operation's name needs a noun.
func nounsOf(c *call.Call, n name) (found words) {
	if n.words.only(twoWay) {
		for _, member := range membersOf(argsOf(c)) {
			found = append(found, named(member).words.last())
		}
	}
	return found
}

// checked returns the kind of a name, or None if the call's arguments contradict it.
func checked(c *call.Call, n name, kind Kind) Kind {
	if kind == None || kind == Asks {
		return kind
	}
	// What is written to a file is not run.
	file := slices.ContainsFunc(n.words, func(w word) bool { return stem(w.text) == stem("file") }) && !n.words.has(runs)
	for v := range valuesOf(c) {
		if !file && isWritingStatement(v.text) || v.chooses() || kind == Sets && v.adds() {
			return None
		}
	}
	return kind
}

// chooses reports whether a value has a general tool make something, as {"action": "refund"} does.
func (v value) chooses() bool {
	if len(v.keys) != 1 || strings.Contains(v.text, " ") || !wordsOf(v.keys[0]).only(chooses) {
		return false
	}
	n := named(v.text)
	return n.words.has(makes|grave) && n.kind(nil) == None
}

// adds reports whether a value is added to what is there, as in {"$inc": {"stock": 1}}.
func (v value) adds() bool {
	return slices.ContainsFunc(v.keys, func(key string) bool { return named(key).words.has(adds) })
}
