// Package guess tells a retry from an intended repeat by an operation's name and
// arguments.
//
// An agent that sends an equal call twice has either lost the first answer, or wants the
// thing done again. This package holds every conclusion that the gateway draws about that
// from names and arguments. Of says whether doing an operation again makes nothing new, as
// with a search. Marks and Done say whether a later write has taken an earlier one back,
// as a delete does a create. Acts says whether a call's path forbids a resend, and
// Inconclusive whether a tool's error may have come after the tool had acted.
//
// All of it is pure functions over the words in words.txt and errors.txt. Wrongly calling an
// operation harmless can pay twice. Wrongly calling it harmful only replays an old answer,
// which is marked as a replay. So when in doubt, every rule says that the operation makes
// something.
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

// maxNames is the most distinct operations in a batch that is guessed at. A larger batch
// is None.
const maxNames = 64

// Of guesses a call's kind from its operation's name, unless its arguments contradict the
// name. A batch is harmless only if every operation in it is.
func Of(c *call.Call) Kind {
	segments := segmentsOf(c)
	path, texts := nameInPath(segments), slices.Compact(slices.Sorted(slices.Values(c.Operation.Names)))
	// If the operations are named in the body, as in GraphQL, a path such as /payments
	// still overrules them.
	if c.Operation.Unclear || len(texts) > maxNames || texts != nil && c.Operation.Protocol != call.MCP && path.words.has(makes|moneyOrMessages) {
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

// kindInPath judges a call that has no name but its method and path.
func kindInPath(c *call.Call, segments []string, path name) Kind {
	switch {
	case c.Method == http.MethodPatch:
		// PATCH /invoices/17 edits an invoice, but PATCH /wallets/17 may well add to a balance.
		if path.words.has(makes|moneyOrMessages|appended) || len(path.words) == 0 && path.owner.has(balances) {
			return None
		}
		return Sets
	case c.Method != http.MethodPost: // such as WebDAV's PROPFIND
		return named(c.Method).kind(nil)
	case len(path.words) == 0 && path.owner.only(setByPost) && isCollection(segments[len(segments)-2]):
		return Sets
	case path.words.only(prompts) && (namesModel(c) || path.owner.only(media) && !path.words.has(moneyOrMessages)):
		return Asks
	default:
		return path.kind(nounsOf(c, path))
	}
}

// namesModel reports whether a call's arguments have a model, and an input for it such as
// a prompt.
func namesModel(c *call.Call) bool {
	members := membersOf(argsOf(c))
	return slices.Contains(members, "model") && slices.ContainsFunc(members, func(member string) bool { return lookUp(member).is(modelInputs) })
}

// nounsOf is for a name that is only a verb, such as write. It returns the arguments that
// say what the verb acts on, such as path.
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
