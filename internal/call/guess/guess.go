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
	"sync"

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

// maxNames bounds the different operations in a batch that is guessed at.
const maxNames = 64

// Of guesses at a call by its operation's name, unless its arguments say otherwise. A batch is
// harmless if all of it is.
func Of(c *call.Call) Kind {
	segments := segmentsOf(c)
	path, texts := nameInPath(segments), slices.Compact(slices.Sorted(slices.Values(c.Operation.Names)))
	// The path of an API that names its operations in the body must not say otherwise.
	if c.Operation.Unclear || len(texts) > maxNames || texts != nil && c.Operation.Protocol != call.MCP && path.words.has(makes|grave) {
		return None
	}
	found := sync.OnceValue(func() evidence { return evidenceOf(c) })
	checked := func(n name, kind Kind) Kind {
		if kind == None || kind == Asks || !found().overrules(n, kind) {
			return kind
		}
		return None
	}
	if texts == nil {
		return checked(path, kindInPath(c, segments, path))
	}
	kind := None
	for _, text := range texts {
		n := named(text)
		next := checked(n, n.kind(nounsOf(c, n)))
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
		if path.words.has(makes|grave|appended) || len(path.words) == 0 && path.owner.has(balances) {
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
	return slices.Contains(members, "model") && slices.ContainsFunc(members, func(member string) bool { return lookUp(member).is(modelInputs) })
}

// nounsOf returns the arguments that stand in for a noun, if the operation's name needs one.
func nounsOf(c *call.Call, n name) (found words) {
	if n.words.only(twoWay) {
		for _, member := range membersOf(argsOf(c)) {
			if ws := named(member).words; ws.only(localArguments) {
				found = append(found, word{ws[0].text, local})
			}
		}
	}
	return found
}
