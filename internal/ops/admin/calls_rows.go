package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
)

// callRows turns records into what operators are shown.
type callRows struct {
	runs  *recovery.Runs
	queue deliveryList
}

// of returns a row for each record, as its call stands now. searched is the value that they were found by, or
// empty. After an error the rows have what could be found out.
func (cr callRows) of(ctx context.Context, records []audit.Record, searched string) ([]CallDetail, error) {
	standings, failure := recovery.Standings(ctx, cr.runs, records)
	handles, err := recovery.Handles(ctx, cr.runs.Journal, records)
	rows := make([]CallDetail, len(records))
	for i, r := range records {
		now, row := standings[i], &rows[i]
		*row = CallDetail{Record: r, RecordedOutcome: r.Outcome, UndoStatus: now.UndoStatus, RunHandle: handles[r.ID], Summary: summarize(r, searched)}
		row.Call = new(*r.Call)
		row.Outcome = now.Outcome
		if r.Type == audit.TypeIntent {
			row.RecordedOutcome = ""
		}
		if now.Delivery != nil {
			row.Kept = new(cr.queue.show(now.Delivery))
		}
	}
	return rows, cmp.Or(failure, err)
}

// summarize returns a line that tells a call from similar ones. It begins with where the call has the value that was
// searched for, unless a row shows that anyway.
func summarize(r audit.Record, searched string) string {
	var parts []string
	if summary := redact.Summary(r.Args, r.Query); summary != "" {
		parts = strings.Split(summary, ", ")
	}
	if searched == "" {
		return strings.Join(parts, ", ")
	}
	switch field, found := r.Match(searched); {
	case !found:
		parts = slices.Insert(parts, 0, searched+" is in a part that was cut")
	case field != "id" && field != "path":
		match := strings.TrimPrefix(strings.TrimPrefix(field, "query."), "args.") + ": " + searched
		parts = slices.Insert(slices.DeleteFunc(parts, func(part string) bool { return part == match }), 0, match)
	}
	return strings.Join(parts, ", ")
}

// addAction adds to a row what only its action's own record can tell.
func (cr callRows) addAction(row *CallDetail, action idempotency.Action) error {
	row.ActionOutcome, row.LacksResult = action.Outcome, action.Outcome == call.Done && action.Response == nil
	if action.SentAfter(row.ID, row.Follows) {
		row.SentAgainAs = action.SentBy
	}
	if action.Outcome != call.Unknown {
		return nil
	}
	retries, err := pipeline.RetriesOf(cr.runs.Config, cr.runs.Actions, action)
	row.Retries = &Retries{Held: retries.Held, Because: retries.Why}
	if retries.For > 0 {
		row.Until = time.Now().Add(retries.For).UTC().Truncate(time.Second)
	}
	return err
}

// ofOpen returns the row of a pending or unknown action. It reads nothing, because the action says how it stands.
func (cr callRows) ofOpen(intent audit.Record, action idempotency.Action, searched string) (CallDetail, error) {
	row := CallDetail{Record: intent, Summary: summarize(intent, searched)}
	if entry := pipeline.JournalEntry(action); entry != nil {
		row.RunHandle = recovery.HandleIfRedacted(entry.Run, intent.Run)
	}
	err := cr.addAction(&row, action)
	return row, err
}
