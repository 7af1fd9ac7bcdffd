package pipeline

import (
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

// notesOn returns the notes that say what a call means for the records of earlier calls. Those records outlast
// their action, and would otherwise be all that is known of it. An action's first call leaves no note.
func (s *settler) notesOn(record *audit.Call) (notes []store.Write) {
	if record.Side == call.Undo {
		try := journal.UndoTry{Call: record.CallID, Outcome: record.Outcome, Action: record.Action, ActionKey: record.ActionKey}
		if record.Follows != "" && IsDuplicate(record.Decision) { // an operator has to look at the call that was sent
			try.Call = record.Follows
		}
		notes = append(notes, s.journal.NoteUndoTry(record.About, try))
	}
	sentAgain := record.Attempts > 0 && record.Action != "" && record.Action != record.CallID
	if sentAgain && record.Outcome == call.Done {
		notes = append(notes, s.journal.NoteResolved(record.Action, call.Done))
	}
	return notes
}

// ResolvedAs returns the outcome with which a record has tried to end an action. It is empty for any other record.
func ResolvedAs(r audit.Record) call.Outcome {
	if r.Operation == nil || r.Resolves == "" || r.Refused != "" {
		return ""
	}
	for _, outcome := range []call.Outcome{call.Done, call.NotRun, call.Failed} {
		if strings.HasPrefix(r.Command, Resolution{Outcome: outcome}.Command()) {
			return outcome
		}
	}
	return ""
}

// keepRunID returns the write that lets operators open a run whose id is redacted in its records. An id that
// only looks redacted is shown with a handle too, and so needs the same. entry may be nil.
func (s *settler) keepRunID(entry *journal.Entry, whole, redacted string) []store.Write {
	if entry == nil || whole == redacted && !redact.Altered([]byte(redacted)) {
		return nil
	}
	return []store.Write{s.journal.NoteRunID(*entry, journal.RunID{Whole: whole, Redacted: redacted})}
}
