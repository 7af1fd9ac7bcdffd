package traffic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// Kind is a group of calls that ended alike. The overview counts calls by it and the admin API
// selects calls by it, so a count and its list follow one rule.
type Kind int

// The kinds. Their numbers are stored: a new one goes last.
const (
	// Sent is a call that its tool answered without an error.
	Sent Kind = iota
	// Duplicate is a call that was kept from repeating an action.
	Duplicate
	Fallback
	// Held is a call that waits for approval or in a queue.
	Held
	Refused
	// Unanswered is a call that got no proper answer, because an upstream or the store failed.
	Unanswered
	// ToolError is a call that its tool answered with an error, such as a 503.
	ToolError
	// kinds is how many kinds there are.
	kinds

	// none is the kind of a record that stands for no call of its own.
	none Kind = -1
)

var kindNames = [kinds]string{
	Sent: "sent", Duplicate: "duplicate", Fallback: "fallback", Held: "held", Refused: "refused", Unanswered: "no_answer", ToolError: "tool_error",
}

// String returns the name that ParseKind takes.
func (k Kind) String() string { return kindNames[k] }

// ParseKind returns the kind with a name. Its error lists the names.
func ParseKind(name string) (Kind, error) {
	if i := slices.Index(kindNames[:], name); i >= 0 {
		return Kind(i), nil
	}
	return none, fmt.Errorf("%q is not a group: use one of %s", name, strings.Join(kindNames[:], ", "))
}

// KindOf returns the kind of a call that got a decision, was sent attempts times, and had an outcome
// when it was answered.
func KindOf(decision string, attempts int, outcome call.Outcome) Kind {
	switch call.Code(decision) {
	case "sent", "passed":
		if outcome == call.Done || outcome == call.Pending { // a tool that starts a task has not failed
			return Sent
		}
		return ToolError
	case "closed": // the end of a passed connection, which was counted when it began
		return none
	case "fallback":
		return Fallback
	case "replayed", call.Duplicate, call.InProgress:
		return Duplicate
	case call.OutcomeUnknown:
		if attempts == 0 {
			return Duplicate
		}
		return Unanswered
	case call.ApprovalPending, call.Queued:
		return Held
	case call.UpstreamUnreachable, call.UpstreamTimeout, call.CredentialRefused, call.BadResult, call.CircuitOpen, call.Unavailable:
		return Unanswered
	default:
		return Refused
	}
}
