package recovery

import (
	"context"
	"slices"
)

// removeFromSteps hides a step that has been undone from the conditions that read steps. Its last call may
// be a retry from another run, so the run of its action's first call is told too.
func removeFromSteps(ctx context.Context, rs *Runs, s *step) error {
	entries, err := rs.Journal.Find(ctx, s.id, s.action)
	var told []string
	for _, entry := range entries {
		if err == nil && entry.KeepsStep && !slices.Contains(told, entry.Run) {
			told, err = append(told, entry.Run), rs.Steps.Undo(ctx, entry.Run, s.action)
		}
	}
	return err
}
