package recovery

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// addEntries gives each step the journal entries of its call and of its action's first call. The last call may be a
// retry from another run. They are read before any undo is sent, so that noting one needs no history from PostgreSQL.
func addEntries(ctx context.Context, j *journal.Journal, steps []*standing) error {
	if len(steps) == 0 {
		return nil
	}
	var ids []string
	for _, s := range steps {
		ids = append(ids, s.id, s.action)
	}
	slices.Sort(ids)
	entries, err := j.Find(ctx, slices.Compact(ids)...)
	for _, s := range steps {
		s.entries = slices.DeleteFunc(slices.Clone(entries), func(e journal.Entry) bool { return e.CallID != s.id && e.CallID != s.action })
	}
	return err
}

// noteUndone records that a step is undone, and hides it from the conditions that read steps. It also forgets the
// action, so that the same call is sent again rather than replayed.
func (rs *Runs) noteUndone(ctx context.Context, step standing, by string) error {
	var told []string
	for _, entry := range step.entries {
		if entry.KeepsStep && !slices.Contains(told, entry.Run) {
			if err := rs.Steps.Undo(ctx, entry.Run, step.action); err != nil {
				return err
			}
			told = append(told, entry.Run)
		}
	}
	if err := rs.Actions.Forget(ctx, step.actionKey, step.action); err != nil {
		return err
	}
	note := rs.Journal.NoteUndone(step.action, by)
	if step.inLaunch && note.TTL > 0 { // its kept answer may outlast the audit log, and must never be replayed
		note.TTL = max(note.TTL, resume.Lifetime)
	}
	return rs.Journal.Commit(ctx, note, rs.Journal.CopyUndone(step.action, by))
}
